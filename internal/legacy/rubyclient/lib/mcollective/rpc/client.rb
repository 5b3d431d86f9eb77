module MCollective
  module RPC
    # A Client calls one agent. Any method that it lacks is an action. Scripts call actions with send,
    # which also reaches private methods, so the names of those begin with an underscore.
    class Client
      # These methods of MCollective's client must not be taken for actions.
      UNSUPPORTED = %i[
        client help new_request call_agent call_agent_batched fire_and_forget_request validate_request
      ].freeze

      attr_accessor :verbose, :progress, :filter, :ttl, :batch_sleep_time, :limit_seed, :max_failures, :reason
      attr_reader :agent, :config, :stats, :output_format, :limit_targets, :limit_method, :batch_size,
                  :discovery_method, :discovery_options, :default_discovery_method, :discovery_timeout, :reply_to

      def initialize(agent, flags = {})
        @agent = agent.to_s
        @given = flags[:options] || RPC.command_line
        shared = Config.instance
        @config = shared.named(@given[:config]) || shared.named(flags[:configfile]) || shared.file
        shared.loadconfig(@config)
        @settings = shared.settings(@config)
        @stats = Stats.new
        @confirmed = []
        _apply_options
        # Clients that are made from the same options share their filter, as in MCollective.
        @filter = @given[:filter] || Util.empty_filter
        _require_agent
      end

      def options
        @given.merge(
          :config => @config, :verbose => verbose, :filter => filter, :collective => collective, :ttl => ttl,
          :timeout => @timeout || 5, :disctimeout => discovery_timeout, :output_format => output_format
        )
      end

      def ddl
        @ddl ||= DDL.new(agent, :agent, DDL.fetch(agent, @config, collective))
      end

      def timeout
        @timeout || ddl.meta[:timeout] + discovery_timeout
      end

      def timeout=(seconds)
        @timeout = seconds && Float(seconds)
      end

      def discovery_timeout=(seconds)
        @discovery_timeout = Float(seconds)
      end

      def collective
        @collective || @settings["main_collective"]
      end

      def collective=(name)
        raise "the collective's name is empty" if name.to_s.strip.empty?

        @collective = name.to_s
        reset
      end

      def reply_to=(target)
        raise Unsupported, "reply_to" if target
      end

      def limit_targets=(limit)
        raise "the limit #{limit.inspect} is neither N nor N%" if limit && limit.to_s !~ /\A0*[1-9]\d*%?\z/

        @limit_targets = limit && !limit.to_s.end_with?("%") ? limit.to_i : limit
      end

      def limit_method=(method)
        known = %w[first random].include?(method.to_s)
        raise "the limit method #{method.inspect} is neither :first nor :random" unless known

        @limit_method = method.to_sym
      end

      def batch_size=(size)
        raise "the batch size #{size.inspect} is neither N nor N%" unless size.to_s =~ /\A\d+%?\z/

        @batch_size = size
      end

      def batch_mode
        batch_size.to_s != "0"
      end

      def discovery_method=(method)
        @default_discovery_method = false
        @discovery_method = method.to_s
        reset
      end

      def discovery_options=(options)
        @discovery_options = [options].flatten
        reset
      end

      def detect_and_set_stdin_discovery
        self.discovery_method = "stdin" if default_discovery_method && !$stdin.tty? && !$stdin.eof?
      end

      # As in MCollective, a test of nil or false adds nothing.
      def fact_filter(test, value = nil, operator = "=")
        return unless test

        test = "#{test} #{operator} #{Muster::Selection.text(value)}" unless value.nil?
        _add_filter("fact", Util.parse_fact_string(test.to_s))
      end

      def class_filter(name)
        _add_filter("cf_class", name)
      end

      def agent_filter(name)
        _add_filter("agent", name)
      end

      def identity_filter(name)
        _add_filter("identity", name)
      end

      def compound_filter(text)
        _add_filter("compound", Matcher.create_compound_callstack(text))
      end

      # reset forgets the nodes that were discovered or named.
      def reset
        @named = @connected = @known = nil
      end

      def reset_filter
        @filter = Util.empty_filter
        _require_agent
        reset unless @named
      end

      # discover returns the nodes that it is given, or else the connected nodes that match. Until a reset,
      # calls go to no others, apart from the matching nodes that were down.
      def discover(flags = {})
        unknown = flags.keys - %i[verbose nodes hosts json]
        raise Unsupported, "the option #{unknown.first.inspect} of discover" unless unknown.empty?

        _name_nodes(flags) unless (flags.keys - [:verbose]).empty?
        _find unless @named || @connected
        stats.discovered_agents(@named || @connected)
        @named || @connected
      end

      # custom_request calls those of the nodes that pass its filter. It ignores the client's filter and limit.
      def custom_request(action, arguments, nodes, filter = {}, &block)
        names = Helpers.extract_hosts_from_array(nodes)
        _call(action, arguments, {:nodes => names, :filter => Muster::Selection.filter(filter, agent)}, &block)
      end

      # There is no connection to close, because each call makes its own.
      def disconnect; end

      def method_missing(action, arguments = nil, &block)
        raise Unsupported, "#{self.class}##{action}" if UNSUPPORTED.include?(action) || action !~ /\A[\w.-]+\z/

        selection = _selection(agent).merge(:unfiltered => _unfiltered?)
        nodes = limit_targets ? _limited_nodes : @named || @known
        # A call also discovers, so the next one goes to no other nodes.
        keep = ->(targets) { @known = targets unless nodes }
        _call(action, arguments || {}, selection.merge(:nodes => nodes), keep, &block)
      end

      # This keeps Ruby from trying conversions such as to_ary as actions.
      def respond_to_missing?(*)
        false
      end

      # The settings are left out, because they can hold a plugin's password.
      def inspect
        "#<#{self.class} #{agent}>"
      end

      private

      def _apply_options
        @verbose, @progress, @collective, @limit_seed, @max_failures, @reason =
          @given.values_at(:verbose, :progress_bar, :collective, :limit_seed, :failure_limit, :call_reason)
        @output_format = @given[:output_format] || :console
        @timeout = @given[:timeout] unless @given[:timeout].eql?(5)
        @ttl = @given[:ttl] || @settings["ttl"]
        @discovery_timeout = @given[:disctimeout] || @settings["discovery_timeout"]
        @default_discovery_method = !@given[:discovery_method]
        @discovery_method = (@given[:discovery_method] || @settings["default_discovery_method"]).to_s
        @discovery_options = [*@given[:discovery_options], *@settings["default_discovery_options"]]
        @batch_sleep_time = @given[:batch_sleep_time] || @settings["default_batch_sleep_time"]
        self.batch_size = @given[:batch_size] || @settings["default_batch_size"]
        self.limit_targets = @given[:mcollective_limit_targets]
        self.limit_method = @settings["rpclimitmethod"]
        self.reply_to = @given[:reply_to]
      end

      # Every node answers the agent "discovery", though none lists it.
      def _require_agent
        return if agent == "discovery"

        filter["agent"] = filter["agent"].to_a | [Muster::Selection::ImpliedAgent.new(agent)]
      end

      # MCollective drops a filter of nil, which widens the call.
      def _add_filter(key, item)
        raise "the #{key.sub('cf_', '')} filter is #{item.inspect}" if item.nil? || item == []

        filter[key] = filter[key].to_a | [item]
        reset
      end

      def _name_nodes(flags)
        nodes = flags[:nodes] || flags[:hosts]
        nodes = flags[:json] ? Helpers.extract_hosts_from_json(flags[:json]) : Helpers.extract_hosts_from_array(nodes)
        raise "the list of nodes is empty" if nodes.empty?

        reset
        @named = nodes
      end

      def _find
        started = Time.now
        found = Muster::Bridge.ask("discover", @config, _connection.merge(_selection(nil)).merge(:nodes => @known))
        @connected = found["connected"]
        @known = @connected + found["unreachable"]
        stats.discoverytime = Time.now - started
      end

      def _connection
        {:collective => collective, :online => !!@given[:online_only],
         :connection_timeout => @given[:connection_timeout]}
      end

      def _selection(called)
        if !@given[:discovery_options].to_a.empty? && %w[roster mc].include?(discovery_method)
          raise "--disc-option names the file of --disc-method flatfile; --nodes FILE does both"
        end

        list = Muster::Selection.node_list(discovery_method, discovery_options) unless @named
        {:filter => Muster::Selection.filter(filter, called), :node_list => list && [list].pack("m0"),
         :broadcast => discovery_method == "mc", :discovery_timeout => discovery_timeout}
      end

      # The nodes that discovery found, or that a limit kept, are not a choice of the operator's.
      def _unfiltered?
        !@named && %w[roster mc].include?(discovery_method) && !Muster::Selection.narrows?(filter)
      end

      # A limit takes connected nodes first.
      def _limited_nodes
        connected = discover
        candidates = @named || @known
        count = limit_targets.is_a?(Integer) ? limit_targets : [candidates.size * limit_targets.to_i / 100, 1].max
        if limit_seed || limit_method == :random
          connected = connected.sort.shuffle(:random => limit_seed ? Random.new(limit_seed) : Random.new)
        end
        (connected | candidates).first(count)
      end

      def _call(action, arguments, selection, on_targets = nil, &block)
        request = _request(action, arguments).merge(selection)
        # Each call has Stats of its own, because a block may make another call.
        own = @stats = RPC.latest_stats = Stats.new
        results = []
        call = Muster::Call.new(@config, request, own, @confirmed)
        call.run(on_targets) { |result| block ? _deliver(result, own, block) : results << result }
        @stats = RPC.latest_stats = own
        return stats.requestid if request[:detach]
        return stats if block

        @given[:sort] ? results.sort : results
      end

      def _request(action, arguments)
        raise DDLValidationError, "the arguments of #{action} are not a hash" unless arguments.is_a?(Hash)

        inputs = Muster::Call.inputs(arguments)
        _connection.merge(
          :agent => agent, :action => action.to_s, :detach => inputs.delete("process_results") == false,
          :batch => (inputs.delete("batch_size") || batch_size).to_s,
          :batch_sleep => Float(inputs.delete("batch_sleep_time") || batch_sleep_time),
          :max_failures => max_failures.to_s, :reason => reason && Util.utf8(reason, "the reason"),
          :timeout => @timeout, :ttl => ttl && Float(ttl), :all => !!@given[:whole_fleet], :inputs => inputs
        )
      end

      # A block takes the message as MCollective's wire had it, and then the Result if it has two parameters.
      def _deliver(result, own, block)
        body = Muster::ReplyHash[result.results.reject { |key, _| key == :sender }]
        message = Muster::ReplyHash[
          :senderid => result[:sender], :senderagent => agent, :requestid => own.requestid,
          :msgtime => Time.now.to_i, :body => body
        ]
        block.arity == 2 ? block.call(message, result) : block.call(message)
      end
    end
  end
end
