module MCollective
  # Application is the superclass of a site's commands, each of which "mco NAME" runs.
  class Application
    include RPC

    class << self
      def application_options
        @application_options ||= {:description => nil, :usage => [], :cli_arguments => [], :exclude_arg_sections => []}
      end

      def [](key)
        application_options[key]
      end

      def []=(key, value)
        application_options[key] = value
      end

      def description(text)
        self[:description] = text
      end

      def usage(text)
        self[:usage] << text
      end

      def option(name, definition)
        self[:cli_arguments] << {:name => name, :type => String}.merge(definition)
      end

      def exclude_argument_sections(*sections)
        unknown = sections.flatten - %w[common filter rpc]
        raise "there is no section of options named #{unknown.first}" unless unknown.empty?

        self[:exclude_arg_sections] = sections.flatten
      end

      def external(*)
        raise Unsupported, "#{Application}.external"
      end
    end

    attr_reader :options

    def configuration
      @application_configuration ||= {}
    end

    def application_options
      self.class.application_options
    end

    def application_description
      application_options[:description]
    end

    def application_usage
      !application_options[:usage].empty? && application_options[:usage]
    end

    def application_cli_arguments
      application_options[:cli_arguments]
    end

    def run
      application_parse_options
      validate_configuration(configuration) if respond_to?(:validate_configuration)
      main
    rescue ScriptError, StandardError, Interrupt => e
      application_failure(e)
    end

    def main
      raise "it has no main method"
    end

    def help
      parser = application_parser
      parser.define { |*both| application_define_options(*both) }
      parser.parser.help
    end

    def application_parse_options
      @options = application_parser.parse { |*both| application_define_options(*both) }
      missing = application_cli_arguments.select { |option| option[:required] && !configuration[option[:name]] }
      abort missing.map { |option| "The #{option[:name]} option is mandatory" }.join("\n") unless missing.empty?
      post_option_parser(configuration) if respond_to?(:post_option_parser)
    end

    # As with mco's own commands, the status is 1 only if nothing was sent.
    def application_failure(error, stream = STDERR)
      raise error if error.is_a?(SystemExit)

      message = error.is_a?(Interrupt) ? "interrupted" : Util.printable(error.message)
      stream.puts "The #{$0} application failed to run: #{message}"
      stream.puts error.backtrace.map { |frame| "\tfrom #{frame}" } if options && options[:verbose]
      exit(Muster::Unanswered.sent ? 2 : 1)
    end

    # halt_code returns mco's exit status for a call's Stats, or for a hash of the same fields.
    def halt_code(stats)
      counts = stats.to_hash
      responses, failed, discovered = counts.values_at(:responses, :failcount, :discovered).map(&:to_i)
      silent = counts[:noresponsefrom].to_a.size
      running = stats.respond_to?(:outcomes) ? stats.outcomes.values.count("running") : 0
      return discovered.zero? && silent.zero? ? 1 : 3 if (responses + running).zero?

      (failed + silent).zero? ? 0 : 2
    end

    def halt(stats)
      exit halt_code(stats)
    end

    def rpcclient(agent, flags = {}, &block)
      super(agent, {:options => options}.merge(flags).merge(:exit_on_failure => false), &block)
    end

    # There is no connection to close, because each call makes its own.
    def disconnect; end

    private

    def application_parser
      Optionparser.new({:progress_bar => true}, "filter", application_options[:exclude_arg_sections])
    end

    def application_define_options(parser, shared)
      parser.banner = application_description.to_s
      application_options[:usage].each { |text| parser.separator "Usage: #{text}" }
      parser.separator "\nApplication Options" unless application_cli_arguments.empty?
      application_cli_arguments.each { |option| application_define_option(parser, option) }
      excluded = application_options[:exclude_arg_sections]
      RPC::Helpers.add_simplerpc_options(parser, shared) unless excluded.include?("rpc")
    end

    def application_define_option(parser, option)
      name, type = option.values_at(:name, :type)
      configuration[name] = option[:default] if option.key?(:default)
      conversion = type unless %i[bool boolean array].include?(type)
      parser.on(*[*option[:arguments], conversion, option[:description]].compact) do |value|
        verdict = option[:validate] ? option[:validate].call(value) : true
        abort "Validation of #{name} failed: #{verdict}" unless verdict == true
        configuration[name] = type == :array ? [*configuration[name], value] : value
      end
    end
  end
end
