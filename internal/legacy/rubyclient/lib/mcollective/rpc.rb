module MCollective
  # Scripts and applications include RPC to make clients and to print their results.
  module RPC
    extend Muster::Incomplete

    class << self
      # These are the Stats of the latest call, and the options of the latest client.
      attr_accessor :latest_stats, :latest_options

      # command_line returns a copy of the options in ARGV. It parses them once, because parsing removes them.
      def command_line
        @command_line ||= Helpers.parse_options
        Marshal.load(Marshal.dump(@command_line))
      end
    end

    def rpcoptions(&block)
      Helpers.parse_options(&block)
    end

    def rpcclient(agent, flags = {})
      begin
        client = Client.new(agent, flags)
        @options = RPC.latest_options = client.options
      rescue StandardError => e
        raise unless flags.fetch(:exit_on_failure, true)

        abort "Could not create RPC client: #{e.message}"
      end
      block_given? ? yield(client) : client
    end

    def printrpc(results, flags = {})
      options = Helpers.print_options(@options)
      format = options[:output_format]
      text = Helpers.rpcresults(results, :format => format, :force_display_mode => options[:force_display_mode],
                                         :verbose => flags[:verbose] || options[:verbose], :flatten => flags[:flatten])
      text = "\n#{text}\n" if results.is_a?(Array) && format != :json
      puts text unless text.empty?
    end

    def printrpcstats(flags = {})
      options = Helpers.print_options(@options)
      return if options[:output_format] == :json

      stats = RPC.latest_stats
      return puts "no stats to display" unless stats

      puts stats.report(flags.fetch(:caption, "rpc stats"), flags[:summarize], options[:verbose])
    end

    def empty_filter?(options)
      Util.empty_filter?(options.fetch(:filter, options))
    end
  end
end
