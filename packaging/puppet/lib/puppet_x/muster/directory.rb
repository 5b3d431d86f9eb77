# frozen_string_literal: true

require 'fileutils'
require 'tempfile'
require 'tmpdir'
require_relative 'contents'

module PuppetX
  module Muster
    # A Directory compares a configuration directory with the files that it should have, and installs them.
    class Directory
      # A Wanted is a file as it should be.
      Wanted = Struct.new(:item, :mode)

      # files maps relative paths to their Wanted. uid and gid are nil while the account does not exist.
      def initialize(root, files, uid, gid)
        @root = root
        @files = files
        @uid = uid
        @gid = gid
      end

      # Returns a file's bytes, or nil if it is not a regular file.
      def read(path)
        File.binread(absolute(path)) if File.file?(absolute(path))
      end

      # Returns the wanted files that are missing, or differ in content, owner or mode.
      def outdated
        @files.keys.reject do |path|
          next false unless read(path) == @files[path].item.bytes

          stat = File.lstat(absolute(path))
          [stat.uid, stat.gid, stat.mode & 0o7777] == [@uid, @gid, @files[path].mode]
        end
      end

      # Returns the files that match a pattern, and are not wanted.
      def unwanted(patterns)
        Dir.glob(patterns, base: @root).reject { |path| @files.key?(path) || File.directory?(absolute(path)) }
      end

      # Yields a directory that looks as this one would after #install. It is a sibling, so that
      # relative paths lead to the same places, and it has links to the files that stay.
      def stage(removed)
        Dir.mktmpdir('.muster-candidate-', File.dirname(@root)) do |stage|
          link_others(stage, nil, @files.keys + removed)
          @files.each_key { |path| write(stage, path) }
          yield stage
        end
      end

      def install(changed, removed)
        changed.each { |path| write(@root, path) }
        removed.each { |path| File.unlink(absolute(path)) }
      end

      private

      def absolute(path)
        File.absolute_path(path, @root)
      end

      def link_others(stage, folder, replaced)
        live = File.join(@root, *folder)
        Dir.children(live).each do |name|
          path = File.join(*folder, name)
          next if replaced.include?(path)

          if replaced.any? { |other| other.start_with?("#{path}/") }
            Dir.mkdir(File.join(stage, path))
            link_others(stage, path, replaced)
          else
            File.symlink(absolute(path), File.join(stage, path))
          end
        end
        File.chmod(File.stat(live).mode & 0o775, File.join(stage, *folder))
      end

      # A file is renamed into place, so that a daemon never reads part of it.
      def write(root, path)
        target = File.join(root, path)
        FileUtils.mkdir_p(File.dirname(target), mode: 0o755)
        Tempfile.create('.puppet-', File.dirname(target), binmode: true) do |file|
          file.write(@files[path].item.bytes)
          file.chown(@uid, @gid)
          file.chmod(@files[path].mode)
          file.fsync
          File.rename(file.path, target)
        end
      end
    end
  end
end
