module MCollective
  module Muster
    # A Bridge is one run of "mco ruby-bridge". The request is a line of JSON on mco's standard input,
    # so no input appears on a command line. Each line of mco's output is a JSON object.
    class Bridge
      # These are the first bytes of ELF, Windows and Mach-O programs.
      MAGIC = ["\x7fELF", "MZ", "\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe"].map(&:b).freeze

      class << self
        # ask returns the answer to a request that has only one.
        def ask(task, config, request = {})
          open(task, config, request, &:read)
        end

        def open(task, config, request)
          line = JSON.generate(request, :max_nesting => false)
          command = [program, "ruby-bridge", task]
          command << "--config=#{config}" if config
          # The library has applied MCOLLECTIVE_EXTRA_OPTS. A command in an array never reaches a shell.
          IO.popen([{"MCOLLECTIVE_EXTRA_OPTS" => nil}, *command], "r+b") do |pipe|
            bridge = new(pipe)
            bridge.write(line)
            yield bridge
          end
        end

        # program returns Muster's mco. MCollective's mco is a script, so scripts are passed over.
        def program
          @program ||= candidates.find { |path| compiled?(path) } ||
                       raise("Muster's mco is not at #{candidates.first(3).join(', ')}; set MUSTER_MCO to its path")
        end

        private

        def candidates
          return [File.expand_path(ENV["MUSTER_MCO"])] unless ENV["MUSTER_MCO"].to_s.empty?

          folders = ENV["PATH"].to_s.split(File::PATH_SEPARATOR).select { |dir| Util.absolute_path?(dir) }
          # A package has the library in PREFIX/share/muster/ruby, and an archive has mco in PREFIX itself.
          prefix = __dir__[%r{\A(.*)/share/muster/ruby/mcollective/muster\z}, 1]
          folders.unshift("#{prefix}/bin", prefix) if prefix
          folders.map { |dir| File.join(dir, Util.windows? ? "mco.exe" : "mco") }
        end

        def compiled?(path)
          File.file?(path) && File.executable?(path) && File.binread(path, 4).to_s.start_with?(*MAGIC)
        rescue SystemCallError
          false
        end
      end

      def initialize(pipe)
        @pipe = pipe
      end

      def write(line)
        @pipe.write(line + "\n")
        @pipe.flush
      rescue Errno::EPIPE
        nil # The next read says why mco has ended.
      end

      # read returns mco's next message, or raises the error that mco reports.
      def read
        line = @pipe.gets
        raise "#{Bridge.program} ended without an answer; this library needs Muster's mco 1.1 or later" unless line

        message = JSON.parse(line.force_encoding("UTF-8"), :max_nesting => false)
        error = message["error"]
        raise(message["invalid"] ? DDLValidationError : RuntimeError, Util.printable(error)) if error

        message
      end

      # interrupt makes mco send nothing more and stop waiting. It returns mco's remaining messages.
      def interrupt
        @pipe.close_write
        @pipe.read.force_encoding("UTF-8").lines.map { |line| JSON.parse(line, :max_nesting => false) }
      rescue JSON::ParserError, SystemCallError
        [] # The caller reports the targets that have no outcome.
      end
    end
  end
end
