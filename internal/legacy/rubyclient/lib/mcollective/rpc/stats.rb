module MCollective
  module RPC
    # Stats describes a client's latest call.
    class Stats
      FIELDS = %i[
        noresponsefrom unexpectedresponsefrom starttime discoverytime blocktime responses totaltime discovered
        discovered_nodes okcount requestid failcount aggregate_summary aggregate_failures
      ].freeze

      attr_accessor(*FIELDS - [:noresponsefrom], :responsesfrom, :ddl)
      attr_writer :noresponsefrom, :call_name
      # outcomes maps each target to Muster's outcome for it, such as "ok" or "down".
      attr_reader :outcomes

      def initialize
        reset
      end

      def reset
        @starttime = Time.now.to_f
        @discoverytime = @blocktime = @totaltime = @responses = @discovered = @okcount = @failcount = 0
        @noresponsefrom, @unexpectedresponsefrom, @responsesfrom, @discovered_nodes = [], [], [], []
        @aggregate_summary, @aggregate_failures = [], []
        @outcomes = {}
        @requestid = @call_name = nil
      end

      # A script that asks which nodes did not reply decides its own exit status for them.
      def noresponsefrom
        Muster::Unanswered.remove(@noresponsefrom, @call_name)
        @noresponsefrom
      end

      def to_hash
        FIELDS.map { |name| [name, instance_variable_get("@#{name}")] }.to_h
      end

      def [](name)
        public_send(name) if FIELDS.include?(name)
      end

      def ok
        @okcount += 1
      end

      def fail
        @failcount += 1
      end

      def node_responded(node)
        @responsesfrom << node
        @responses += 1
      end

      def discovered_agents(nodes)
        @discovered_nodes = nodes
        @discovered = nodes.size
      end

      def report(caption = "rpc stats", summarize = true, verbose = false)
        lines = [summarize ? text_for_aggregates : "", *(verbose ? details(caption) : total), ""]
        lines.push("", no_response_report) unless @noresponsefrom.empty?
        lines.push("").join("\n")
      end

      def text_for_aggregates
        sections = aggregate_summary.map do |summary|
          output = summary.result[:output]
          text = Util.printable(summary.to_s)
          text = "  No aggregate summary could be computed" if text.empty?
          [Helpers.label(ddl && ddl.action_interface(summary.action), output), text]
        end
        aggregate_failures.each do |failure|
          name, message = failure.values_at(:name, :message).map { |text| Util.printable(text) }
          sections << [name, "  Could not compute summary - #{message}"]
        end
        sections.map do |title, text|
          "#{Util.colorize(:bold, "Summary of #{title}:")}\n\n#{text.gsub(/^/, '   ')}\n\n"
        end.join
      end

      def no_response_report
        return "" if @noresponsefrom.empty?

        width = Util.field_size(@noresponsefrom, 30)
        rows = @noresponsefrom.each_slice(Util.field_number(width)).map do |nodes|
          "    #{nodes.map { |node| node.ljust(width) }.join(' ').rstrip}\n"
        end
        "#{Util.colorize(:red, 'No response from:')}\n\n#{rows.join}"
      end

      # Every reply is from a target, so there is nothing to report.
      def unexpected_response_report
        ""
      end

      private

      def total
        counts = [responses, discovered].map { |n| Util.colorize(responses < discovered ? :red : :green, n) }
        format("Finished processing %s hosts in %.2f ms", counts.join(" / "), blocktime * 1000)
      end

      def details(caption)
        rows = {"Nodes" => "#{discovered} / #{responses}", "Pass / Fail" => "#{okcount} / #{failcount}",
                "Start Time" => Time.at(starttime)}
        {"Discovery" => discoverytime, "Agent" => blocktime, "Total" => totaltime}.each do |name, seconds|
          rows["#{name} Time"] = format("%.2fms", seconds * 1000)
        end
        [Util.colorize(:yellow, "---- #{caption} ----"), *rows.map { |name, value| "#{name.rjust(16)}: #{value}" }]
      end
    end
  end
end
