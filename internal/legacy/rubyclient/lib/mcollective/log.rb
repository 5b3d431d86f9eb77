module MCollective
  # Log writes to standard error. It shows debug and info messages only under "loglevel = debug".
  class Log
    extend Muster::Incomplete

    class << self
      def instance
        self
      end

      def log(level, message)
        return if %i[debug info].include?(level) && Config.instance.loglevel != "debug"

        $stderr.puts "#{level}: #{Util.printable(message)}"
      end

      %i[debug info warn error fatal].each { |level| define_method(level) { |message| log(level, message) } }
    end
  end
end
