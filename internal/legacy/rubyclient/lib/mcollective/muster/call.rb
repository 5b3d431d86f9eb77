module MCollective
  module Muster
    # A Call runs one action through mco, and accounts for each target in its Stats.
    class Call
      # These are the outcomes for which the script gets a result.
      ANSWERS = %w[ok failed denied].freeze

      # inputs returns a script's arguments as JSON values. A nil argument counts as absent.
      def self.inputs(arguments)
        arguments.reject { |_, value| value.nil? }.map { |name, value| [name.to_s, plain(value, name)] }.to_h
      end

      def self.plain(value, name)
        case value
        when nil, true, false, Integer, Float then value
        when String, Symbol then Util.utf8(value.to_s, "the input #{name}")
        when Array then value.map { |item| plain(item, name) }
        when Hash then value.map { |key, item| [plain(key.to_s, name), plain(item, name)] }.to_h
        else raise Unsupported, "a #{value.class} in the input #{name}"
        end
      end

      # confirmed holds the unfiltered calls that a person has allowed. The Call adds to it.
      def initialize(config, request, stats, confirmed)
        @config = config
        @request = request
        @stats = stats
        @confirmed = confirmed
        @name = "#{request[:agent]} #{request[:action]}"
        @missing = {}
      end

      # run passes the selected nodes to on_targets, which may be nil. It then yields each reply as a Result.
      def run(on_targets, &block)
        started = Time.now
        Bridge.open("call", @config, @request) do |bridge|
          plan = bridge.read
          @stats.discoverytime = Time.now - started
          if plan["no_targets"]
            $stderr.puts "No request sent: #{Util.printable(plan['no_targets'])}"
          else
            confirm(plan) if plan["changing"] && @request[:unfiltered]
            on_targets&.call(plan["targets"])
            start(plan)
            follow(bridge, &block)
          end
        end
      end

      private

      def confirm(plan)
        call = @request.values_at(:action, :inputs, :collective)
        return if @request[:all] || Muster.const_defined?(:WHOLE_FLEET, false) || @confirmed.include?(call)

        count = plan["targets"].size
        nodes = "#{count} #{count == 1 ? 'node' : 'nodes'}"
        unless STDIN.tty? && STDERR.tty?
          raise "there is no filter, and #{@name} can change things; nothing was sent. " \
                "Give a filter, or --all to run it on #{nodes}"
        end
        STDERR.print "#{plan['inputs']}There is no filter. Run #{@name} on #{nodes}? [y/N] "
        raise "not confirmed; nothing was sent" unless STDIN.gets.to_s.strip =~ /\Ay(es)?\z/i

        @confirmed << call
      end

      def start(plan)
        @pending = plan["targets"].map { |node| [node, true] }.to_h
        @changing = plan["changing"]
        @stats.ddl = DDL.new(@request[:agent], :agent, plan["schema"])
        @stats.requestid = plan["job"]
        @stats.call_name = @name
        @stats.discovered_agents(plan["targets"].dup)
        @aggregate = Aggregate.new(@stats.ddl.action_interface(@request[:action]))
      end

      # mco waits for a line before it sends the call, and again before each batch. So a block that
      # raises, breaks or exits keeps the later batches from being sent.
      def follow(bridge, &block)
        started = Time.now
        summary = nil
        bridge.write("go")
        until summary
          message = bridge.read
          summary = message["summary"]
          Unanswered.sent = true
          bridge.write("go") if message["batch"]
          record(message, &block) if message["sender"]
        end
      ensure
        bridge.interrupt.each { |rest| record(rest) {} if rest["sender"] } unless summary
        @stats.blocktime = Time.now - started
        finish(summary)
      end

      def record(entry)
        node, outcome = entry.values_at("sender", "outcome")
        @pending.delete(node)
        @stats.outcomes[node] = outcome
        if entry["unmatched"]
          @stats.discovered_agents(@stats.discovered_nodes - [node])
        elsif ANSWERS.include?(outcome)
          yield answer(entry)
        else
          @missing[node] = "#{outcome}: #{entry['statusmsg']}"
        end
      end

      def answer(entry)
        result = RPC::Result.from_entry(entry, @stats.ddl)
        @stats.node_responded(result[:sender])
        entry["outcome"] == "ok" ? @stats.ok : @stats.fail
        @aggregate.call_functions(result)
        result
      end

      # The summary is nil if the script or mco ended the call early.
      def finish(summary)
        @pending.each_key do |node|
          running = summary && @request[:detach]
          @stats.outcomes[node] = running ? "running" : "silent"
          @missing[node] = "silent: mco ended without its outcome; it may have run" unless running
        end
        @stats.noresponsefrom = @missing.keys.sort
        @stats.totaltime = @stats.discoverytime + @stats.blocktime
        @stats.aggregate_summary = @aggregate.summarize
        @stats.aggregate_failures = @aggregate.failed
        Unanswered.remove(@stats.responsesfrom, @name)
        report_missing if summary || @changing
      end

      def report_missing
        # A silent node may have made the change, as one that reboots does.
        @missing.each_key { |node| Unanswered.add(node, (@name if @changing && @stats.outcomes[node] != "silent")) }
        @missing.keys.sort.group_by { |node| @missing[node] }.each do |reason, nodes|
          $stderr.puts "warning: #{@name}: #{nodes.join(' ')}: #{Util.printable(reason)}"
        end
      end
    end
  end
end
