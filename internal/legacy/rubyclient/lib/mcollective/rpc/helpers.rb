module MCollective
  module RPC
    # Helpers lays out results as MCollective does, because scripts parse that text. It also has the
    # options of calls.
    class Helpers
      extend Muster::Incomplete

      STATUS_NAMES = ["", "Request Aborted", "Unknown Action", "Missing Request Data", "Invalid Request Data",
                      "Unknown Request Status"].freeze

      class << self
        def extract_hosts_from_array(hosts)
          [hosts].flatten.map { |host| host.is_a?(String) ? host.chomp : raise("#{host.inspect} is not a node's name") }
        end

        def extract_hosts_from_json(json)
          entries = JSON.parse(json)
          raise "the list of nodes is not a JSON array of objects" unless entries.is_a?(Array) && entries.all?(Hash)

          extract_hosts_from_array(entries.map { |entry| entry["sender"] || entry["certname"] }).uniq
        end

        def rpcresults(results, flags = {})
          return STDOUT.tty? ? JSON.pretty_generate(results) : results.to_json if flags[:format] == :json

          # A call with a block returns its Stats, which some scripts pass on.
          [results].flatten.reject { |result| result.is_a?(Stats) }.map { |result| text_for(result, flags) }.join
        end

        # label returns the name under which an action displays an output.
        def label(interface, output)
          name = interface && interface.dig(:output, output, :display_as)
          Util.printable(name.to_s.empty? ? output : name)
        end

        # print_options returns a script's @options if they are a client's, and else the latest client's.
        def print_options(own)
          own.is_a?(Hash) && own.key?(:filter) ? own : RPC.latest_options || {}
        end

        def parse_options
          Optionparser.new({:progress_bar => true}, "filter").parse do |parser, options|
            yield parser, options if block_given?
            add_simplerpc_options(parser, options)
          end
        end

        def add_simplerpc_options(parser, options)
          store = ->(key, *definition) { parser.on(*definition) { |value| options[key] = value } }
          parser.separator ""
          parser.separator "RPC Options"
          store[:batch_size, "--batch SIZE", /\A\d+%?\z/, "Call N or N% of the nodes at a time"]
          store[:batch_sleep_time, "--batch-sleep SECONDS", Float, "Pause between batches"]
          parser.on("--limit-nodes COUNT", "--ln", "--limit", /\A\d+%?\z/, "Call only N or N% of the nodes") do |count|
            options[:mcollective_limit_targets] = count.end_with?("%") ? count : count.to_i
          end
          parser.on("-1", "--one", "Call only one node") { options[:mcollective_limit_targets] = 1 }
          store[:limit_seed, "--limit-seed NUMBER", Integer, "Choose them at random, repeatably"]
          parser.on("-j", "--json", "Print results as JSON") do
            options.update(:output_format => :json, :progress_bar => false)
          end
          store[:force_display_mode, "--display MODE", {"ok" => :ok, "failed" => :failed, "all" => :always},
                "Show the replies that are ok or failed, or all"]
          parser.on("--np", "--no-progress", "Has no effect") { options[:progress_bar] = false }
        end

        private

        def text_for(result, flags)
          interface = result.respond_to?(:ddl) && result.ddl ? result.ddl.action_interface(result.action) : {}
          display = flags[:force_display_mode] || interface[:display] || :failed
          ok = result[:statuscode].zero?
          return flattened(result) if flags[:verbose] ? flags[:flatten] : display == :flatten
          return verbose(result) if flags[:verbose]
          return "" if display == (ok ? :failed : :ok)

          heading(result) + (ok ? outputs(result[:data], interface) : "") + "\n"
        end

        def heading(result)
          status = result[:statuscode]
          name = STATUS_NAMES.fetch(status, STATUS_NAMES.last)
          text = "#{result[:sender].ljust(40)} #{status.zero? ? '' : Util.colorize(:red, name)}\n"
          message = Util.printable(result[:statusmsg])
          message == "OK" ? text : "#{text}   #{Util.colorize(:yellow, message)}\n"
        end

        def outputs(data, interface)
          return "\n#{Util.printable(data.pretty_inspect).chomp.gsub(/^/, "\t")}" unless data.is_a?(Hash)

          rows = data.sort_by { |name, _| name.to_s }.map { |name, value| [label(interface, name), value] }
          width = rows.map { |name, _| name.size }.max.to_i + 3
          rows.map do |name, value|
            lines = Util.printable(value.is_a?(String) ? value : value.pretty_inspect).split("\n")
            "#{name.rjust(width)}:#{' ' unless lines.empty?}#{lines.join("\n#{' ' * (width + 2)}")}\n"
          end.join
        end

        def verbose(result)
          text = "#{result[:sender].ljust(40)}: #{result[:statusmsg]}\n"
          lines = result[:data].pretty_inspect.split("\n")
          text += "#{lines.map { |line| "    #{line}" }.join}\n\n" if result[:statuscode] <= 1
          Util.printable(text)
        end

        def flattened(result)
          return heading(result) unless result[:statuscode].zero?

          Util.printable(result[:data].is_a?(String) ? result[:data] : result[:data].pretty_inspect)
        end
      end
    end
  end
end
