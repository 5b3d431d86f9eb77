# Does one job with the site's MCollective library: reads a DDL, asks an agent
# whether it activates, or runs an action. The job follows this script as JSON,
# and the answer is JSON on standard output.

answer = $stdout.dup
$stdout.reopen($stderr) # What an agent prints must not mix with the answer.

require "json"
JOB = JSON.parse(DATA.read.force_encoding("UTF-8"))
$stdin.reopen(File::NULL)
JOB["libdirs"].each { |dir| $LOAD_PATH.unshift(dir) }
require "mcollective"

module MusterHost
  extend self

  # The node's configuration has keys that MCollective would refuse, and names
  # connectors that are not to be loaded, so it is handed over instead of read.
  def configure
    config = MCollective::Config.instance
    config.set_config_defaults(JOB["configfile"])
    JOB["config"].merge("configured" => true, "logger_type" => "console", "color" => false).each do |name, value|
      config.instance_variable_set("@#{name}", value)
    end
    config.pluginconf.merge!(JOB["pluginconf"])
    MCollective::PluginManager << {:type => "global_stats", :class => MCollective::RunnerStats.new}
    MCollective::DDL::AgentDDL.send(:define_method, :findddlfile) do |*args|
      pluginname == JOB["agent"] ? JOB["ddl"] : super(*args)
    end
  end

  def ddl
    MCollective::DDL.new(JOB["agent"], :agent)
  end

  def describe
    actions = ddl.entities.map do |name, action|
      {
        :action => name, :description => action[:description].to_s, :display => action[:display],
        :input => Hash[action[:input].map { |key, input| [key, describe_input(input)] }],
        :output => Hash[action[:output].map { |key, output| [key, texts(output, :description, :display_as).merge(:default => output[:default])] }],
        :aggregate => Array(action[:aggregate]).map { |a| {:function => a[:function], :args => a[:args].first(1)} }
      }
    end
    about = texts(ddl.meta, :description, :author, :license, :version, :url).merge(:timeout => ddl.meta[:timeout].to_f.ceil)
    {:schema => {:metadata => about, :actions => actions}}
  end

  def describe_input(input)
    validation = input[:validation]
    validation = validation.options & 7 == 0 ? validation.source : nil if validation.is_a?(Regexp)
    texts(input, :prompt, :description, :type).merge(
      :optional => !!input[:optional], :default => input[:default], :maxlength => input[:maxlength].to_i,
      :validation => validation.to_s, :list => Array(input[:list]).map(&:to_s)
    )
  end

  def texts(hash, *keys)
    Hash[keys.map { |key| [key, hash[key].to_s] }]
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

  def agent_class
    mend_systemu
    MCollective::Facts.const_set(:Muster_facts, Class.new(MCollective::Facts::Base) do
      define_method(:load_facts_from_source) { JOB["facts"] }
    end)
    MCollective::PluginManager.delete("facts_plugin")
    MCollective::PluginManager << {:type => "facts_plugin", :class => MCollective::Facts::Muster_facts.new}
    MCollective::Agents.class_variable_set(:@@agents, JOB["agent"] => {:file => JOB["file"]})
    MCollective::Data.load_data_sources
    load JOB["file"]
    MCollective::Agent.const_get(JOB["agent"].capitalize, false)
  end

  def activate
    agent = agent_class
    return {:declined => true} if agent.respond_to?(:activate?) && !agent.activate?
    agent.new
    describe
  end

  def run
    request = JOB["request"]
    declared = ddl.action_interface(request["action"])[:input] || {}
    data = Hash[request["inputs"].map do |name, value|
      key = declared.include?(name) ? name : name.to_sym
      [key, restore(value, declared[key] || {})]
    end]
    body = {:agent => JOB["agent"], :action => request["action"], :caller => request["caller"], :data => data.merge(:process_results => true)}
    message = {
      :body => body, :agent => JOB["agent"], :requestid => request["id"], :callerid => request["caller"], :senderid => request["sender"],
      :collective => request["collective"], :msgtime => request["time"], :ttl => request["ttl"]
    }
    reply = agent_class.new.handlemsg(message, nil)
    data = reply[:data].is_a?(Hash) ? reply[:data] : {:data => reply[:data]}
    {:status => reply[:statuscode].to_i, :message => reply[:statusmsg].to_s, :data => data}
  end

  # Gives back the types that JSON does not tell apart.
  def restore(value, input)
    return value.to_f if input[:type] == :float
    return value unless input[:type] == :list
    input[:list].find { |choice| choice.to_s == value }
  end

  def plain(value)
    case value
    when nil, true, false, Integer then value
    when Float then value.finite? ? value : value.to_s
    when Array then value.map { |item| plain(item) }
    when Hash then Hash[value.map { |key, item| [plain(key.to_s), plain(item)] }]
    else
      text = value.to_s.dup
      text.force_encoding("UTF-8") if [Encoding::BINARY, Encoding::US_ASCII].include?(text.encoding)
      text.encode("UTF-8", :invalid => :replace, :undef => :replace).scrub
    end
  end
end

begin
  MusterHost.configure
  result = MusterHost.send(JOB["job"])
rescue ScriptError, StandardError => e
  place = e.backtrace.find { |frame| frame.start_with?(JOB["ddl"], JOB["file"] || JOB["ddl"]) }
  result = {:error => [place.to_s[/\A.*:\d+/], e.message.lines.first.to_s.strip].compact.join(": ")}
end
answer.write(JSON.generate(MusterHost.plain(result)))
answer.close
