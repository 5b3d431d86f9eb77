module MCollective
  module Agent
    class Probe < RPC::Agent
      activate_when { $probe_activated = true }

      def startup_hook
        @started = true
      end

      action "look" do
        reply[:own] = [$probe_activated, @started]
        reply[:neighbour] = [$neighbour_started, "a b".shellsplit, PluginManager["neighbour_agent"].meta[:version]]
        reply[:agents] = %w[probe neighbour rpcutil discovery shy nomax].select { |name| Util.has_agent?(name) }
        reply[:declined] = [Shy::WORD, PluginManager.include?("shy_agent"), PluginManager.include?("shy_data")]
        reply[:data] = [Data.agent("neighbour")[:timeout], Data.fact("os.family")[:value], Data.collective("x")[:member]]
        reply[:validator] = Validator.even(2)
        reply[:facts] = [Facts["cpus"], Util.has_cf_class?("role::web")]
        reply[:config] = [config.mode, config.connector, config.ttl, config.pluginconf["deploy.zone"]]
        Log.info("looked")
      end

      action "types" do
        reply[:inputs] = [request[:rows], request["text"]]
        reply[:mixed] = {:state => :running, "state" => "running", 404 => [1.0, 2**70, nil]}
        reply[:time] = Time.at(1_700_000_000, 250_000).getlocal("+02:00")
        reply[:bytes] = "\xFF\x00".b
      end

      action("mark") { File.write(File.join(config.configdir, "mark-#{request[:name]}"), request.uniqid) }
    end
  end
end
