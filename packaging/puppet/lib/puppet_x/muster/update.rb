# frozen_string_literal: true

require 'etc'
require 'puppet/file_serving/content'
require_relative 'directory'

module PuppetX
  module Muster
    # An Update brings one muster_config resource up to date, if Muster accepts the result.
    class Update
      def initialize(resource)
        @resource = resource
        @dir = resource[:dir]
        @main = resource[:main]
        @uid = Puppet::Util.uid(resource[:owner])
        @gid = Puppet::Util.gid(resource[:group])
        @contents = Contents.new(fragments, @main) { |source| fetch(source) }
        @directory = Directory.new(@dir, wanted, @uid, @gid)
        as_owner { compare }
      end

      # Describes what would change. It names files and keys, and never a value.
      attr_reader :changes

      def apply
        raise Puppet::Error, "the account #{@resource[:owner]}:#{@resource[:group]} does not exist" unless @uid && @gid

        as_owner do
          @missing.each { |path| FileUtils.mkdir_p(path, mode: 0o700) }
          restart = @directory.stage(@removed) { |stage| check(stage) }
          # The note is written first, so that the next run still acts on it if this one is cut short.
          note(restart ? 'restart' : 'reload') if @resource[:daemon] && affects_daemon?
          @directory.install(@changed, @removed)
        end
      end

      private

      def fragments
        @resource.catalog.resources.select do |other|
          other.type == :muster_fragment && !(other[:configs] & @resource[:collects]).empty?
        end
      end

      # A user could replace a source in their own home by a link, so it is read with their rights.
      def fetch(source)
        path = source.delete_prefix('file://')
        return as_owner { read_regular(path) } if @resource[:personal] && File.absolute_path(path, '/').start_with?("#{home}/")

        environment = @resource.catalog.environment_instance
        found = Puppet::FileServing::Content.indirection.find(source, environment: environment, links: :follow)
        raise Puppet::Error, "#{source} does not exist" unless found

        found.content
      end

      # A pipe or a device in the file's place would hold up every Puppet run on the host.
      def read_regular(path)
        File.open(path, File::RDONLY | File::NONBLOCK, binmode: true) do |file|
          raise Puppet::Error, "#{path} is not a regular file" unless file.stat.file?

          file.read
        end
      end

      def wanted
        @contents.files.to_h do |path, item|
          secret = item.secret || (path == @main && !@resource[:public])
          [path, Directory::Wanted.new(item, secret ? @resource[:secret_mode].to_i(8) : 0o644)]
        end
      end

      # A user's directory is read and written with that user's rights, so that a link there
      # cannot lead root to another file.
      def as_owner(&block)
        return yield if @uid.nil? || @gid.nil? || @uid.zero?

        Puppet::Util::SUIDManager.asuser(@uid, @gid, &block)
      end

      def compare
        refuse_foreign_files
        @missing = [@dir, *@resource[:directories]].reject { |path| File.directory?(path) }
        @changed = @directory.outdated
        own = @directory.unwanted(@resource[:purge_own]).select { |path| written_here?(path) }
        @removed = @directory.unwanted(@resource[:purge]) | own
        @changes = @missing.map { |path| "make #{path}" } + @changed.map { |path| "write #{path}#{changed_keys(path)}" } +
                   @removed.map { |path| "remove #{path}" }
      end

      def written_here?(path)
        @directory.read(path)&.start_with?(Contents::HEADER)
      end

      # A user's own client.cfg may be the only record of an administrator's keys. And mco reads
      # ~/.mcollective last, so a value there would silently win.
      def refuse_foreign_files
        return unless @resource[:personal]
        if @directory.read(@main) && !written_here?(@main)
          raise Puppet::Error, "Puppet did not write #{@dir}/#{@main}; move it away, or do not declare this user"
        end

        ours = Settings.parse(@contents.files[@main].bytes)
        theirs = Settings.parse(@directory.read('../.mcollective') || '')
        keys = theirs.keys.select { |key| ours.key?(key) && ours[key] != theirs[key] }
        return if keys.empty?

        raise Puppet::Error, "#{File.dirname(@dir)}/.mcollective would override #{keys.join(', ')}; move it away"
      end

      def changed_keys(path)
        old = @directory.read(path)
        return '' unless old && path.end_with?('.cfg')

        before = Settings.parse(old)
        after = Settings.parse(@contents.files[path].bytes)
        keys = (before.keys | after.keys).reject { |key| before[key] == after[key] }
        keys.empty? ? '' : " (#{keys.sort.join(', ')})"
      end

      # Has Muster check the staged files, and returns whether they need a restart.
      def check(stage)
        command = [*@resource[:check], '--config', File.join(stage, @main)]
        command += ['--replaces', File.join(@dir, @main)] if @resource[:daemon]
        result = run(command)
        output = @contents.redact(result.to_s.dup.force_encoding('UTF-8').scrub.gsub(stage, @dir))
        unless result.exitstatus&.zero?
          raise Puppet::Error, "Muster refuses the new files, so the old ones stay:\n#{output.strip}"
        end

        output.scan(%r{^warning: (.*)}) { |(warning)| @resource.warning(warning) }
        !result.match?(%r{^A reload is enough})
      end

      # Puppet needs root's rights to start a program as another user.
      def run(command)
        account = { uid: @resource[:check_as] || @uid, gid: @gid }
        options = { failonfail: false, combine: true, cwd: '/', custom_environment: { 'HOME' => home }, **account }
        effective = Process.euid
        Process.euid = Process.uid
        Puppet::Util::Execution.execute(command, options)
      ensure
        Process.euid = effective
      end

      def home
        @resource[:personal] ? File.dirname(@dir) : Etc.getpwuid(@uid).dir
      end

      # A node reads its policies again by itself.
      def affects_daemon?
        (@changed + @removed).any? { |path| !path.start_with?('policies/') }
      end

      def note(action)
        FileUtils.touch(File.join(@dir, ".#{@main}.#{action}"))
      end
    end
  end
end
