# Brings this process to the state in which mcollectived handles a request: its
# active agents loaded and started, then its data plugins and validators.
#
# An agent that the node does not run, because it declined or a standard agent has
# its name, is loaded only if other code asks for it. Such agents are often slow to
# load, since they require Puppet.

module MusterDaemon
  extend self

  # Loads a waiting plugin when the plugin manager is asked for it.
  module OnDemand
    def include?(type)
      MusterDaemon.settle(type)
      super
    end

    def [](type)
      MusterDaemon.settle(type)
      super
    end

    def pluginlist
      MusterDaemon.settle_matching(/./)
      super
    end

    def grep(pattern)
      MusterDaemon.settle_matching(pattern)
      super
    end
  end

  # Makes every plugin available, and loads none of them yet.
  def prepare
    MCollective::Config.instance.mode = :server
    mend_systemu
    install_facts
    @listed = Hash[(JOB["agents"] | ["discovery"]).map { |name| [name, {:file => JOB["files"][name]}] }]
    MCollective::Agents.class_variable_set(:@@agents, @listed)
    MCollective::Validator.load_validators
    MCollective::PluginManager.singleton_class.prepend(OnDemand)
    @waiting = {}
    (MCollective::PluginManager.find("agent") | JOB["files"].keys).each do |name|
      @waiting["#{name}_agent"] = lambda { load_peer(name) } if name != JOB["agent"] && switched_on?(name)
    end
    MCollective::PluginManager.find("data").grep(/_data\z/).each do |type|
      @waiting[type] = lambda { load_data(type) }
    end
    load_missing_constants(MCollective::Agent, "_agent")
    load_missing_constants(MCollective::Data, "")
    load_agents_when_tested if JOB["job"] == "activate"
  end

  # Loads all that is active, and returns an instance of the job's agent. The node
  # has decided that the agent is active, so its activate_when runs only for its effects.
  def start(seconds_for_peers)
    prepare
    @waiting["#{JOB["agent"]}_agent"] = lambda { load_own }
    @seconds_left = seconds_for_peers
    (JOB["files"].keys - [JOB["agent"]]).sort.each { |name| in_time("#{name}_agent") { settle("#{name}_agent") } }
    settle("#{JOB["agent"]}_agent")
    raise @own_failure if @own_failure
    load_data_plugins
    agent_class(JOB["agent"]).new
  end

  def load_agent(name)
    load(JOB["files"][name] || "mcollective/agent/#{name}.rb")
    agent_class(name)
  end

  def activates?(agent)
    !agent.respond_to?(:activate?) || agent.activate?
  end

  # Registers an agent and runs its startup_hook.
  def register(name, agent)
    MCollective::PluginManager << {:type => "#{name}_agent", :class => agent.name, :single_instance => false}
    agent.new
    @listed[name] ||= {:file => JOB["files"][name]}
  end

  def settle(type)
    return unless @waiting.include?(type)
    throw :needs_waiting_agent if @postponing && type.end_with?("_agent")
    @waiting.delete(type).call
  end

  def settle_matching(pattern)
    @waiting.keys.grep(pattern).each { |type| settle(type) }
  end

  private

  def agent_class(name)
    MCollective::Agent.const_get(name.capitalize, false)
  end

  def switched_on?(name)
    config = MCollective::Config.instance
    MCollective::Util.str_to_bool(config.pluginconf.fetch("#{name}.activate_agent", config.activate_agents))
  end

  def load_own
    agent = load_agent(JOB["agent"])
    activates?(agent)
    register(JOB["agent"], agent)
  rescue Exception => e
    @own_failure = e
  end

  # One plugin that hangs must not keep the others from working, so all of them share a
  # time limit. Those that it leaves out or interrupts go on waiting.
  def in_time(type)
    loader = @waiting[type]
    return unless loader && @seconds_left > 0
    began = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    Timeout.timeout(@seconds_left) { yield }
  rescue Timeout::Error
    MCollective::Log.error("Loading #{type} took too long")
    MCollective::PluginManager.delete(type)
    @waiting[type] = loader
  ensure
    @seconds_left -= Process.clock_gettime(Process::CLOCK_MONOTONIC) - began if began
  end

  def load_peer(name)
    agent = load_agent(name)
    register(name, agent) if activates?(agent) || JOB["files"].include?(name)
  rescue Exception => e
    MCollective::PluginManager.delete("#{name}_agent")
    MCollective::Log.error("Loading agent #{name} failed: #{e}")
  end

  # A data plugin that asks for a waiting agent goes on waiting with it.
  def load_data_plugins
    @waiting.keys.grep(/_data\z/).each do |type|
      loader = @waiting[type]
      @postponing = true
      in_time(type) do
        is_settled = catch(:needs_waiting_agent) do
          settle(type)
          true
        end
        @waiting[type] = loader unless is_settled
      end
      @postponing = false
    end
  end

  def load_data(type)
    name = type.capitalize
    load("mcollective/data/#{type}.rb") unless MCollective::Data.const_defined?(name, false)
    MCollective::PluginManager.delete(type)
    MCollective::PluginManager << {:type => type, :class => "MCollective::Data::#{name}", :single_instance => false}
    is_active = MCollective::PluginManager[type].class.activate?
  rescue Exception => e
    MCollective::Log.debug("Disabling data plugin #{type}: #{e}")
  ensure
    MCollective::PluginManager.delete(type) unless is_active
  end

  # Agent::Name must find the class of an agent that is still waiting, and so must a
  # bare Name in the class of another agent.
  def load_missing_constants(namespace, suffix)
    base = namespace == MCollective::Agent ? MCollective::RPC::Agent : MCollective::Data::Base
    [namespace, base].each do |scope|
      scope.define_singleton_method(:const_missing) do |name|
        MusterDaemon.settle(name.to_s.downcase + suffix)
        namespace.const_defined?(name, false) ? namespace.const_get(name, false) : super(name)
      end
    end
  end

  # While the node starts, it does not know yet which of the other agents are active.
  def load_agents_when_tested
    MCollective::Util.singleton_class.prepend(Module.new do
      def has_agent?(name)
        super || begin
          name.start_with?("/") ? MusterDaemon.settle_matching(/_agent\z/) : MusterDaemon.settle("#{name}_agent")
          super
        end
      end
    end)
  end

  def install_facts
    MCollective::Facts.const_set(:Muster_facts, Class.new(MCollective::Facts::Base) do
      define_method(:load_facts_from_source) { JOB["facts"] }
    end)
    MCollective::PluginManager.delete("facts_plugin")
    MCollective::PluginManager << {:type => "facts_plugin", :class => MCollective::Facts::Muster_facts.new}
  end

  # `run` and `implemented_by` expect systemu to attach its guard thread to the exit
  # status, which newer Rubies have frozen.
  def mend_systemu
    return unless defined?(SystemUniversal)
    SystemUniversal.prepend(Module.new do
      def new_thread(*)
        Thread.current[:guard] = super
      end
    end)
    Process::Status.send(:define_method, :thread) { Thread.current[:guard] }
  end
end

