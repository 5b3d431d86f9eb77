# Does one job with the site's MCollective library: reads a DDL, asks an agent
# whether it activates, or runs an action. The job follows this script as JSON,
# and the answer is JSON on standard output. daemon.rb precedes this script.

answer = $stdout.dup
$stdout.reopen($stderr) # What an agent prints must not mix with the answer.

require "json"
require "timeout"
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
      pluginname == JOB["agent"] ? JOB["ddl"] : JOB["ddls"][pluginname] || super(*args)
    end
  end

  # A DDL leaves out its aggregates if it is read in server mode.
  def ddl
    config = MCollective::Config.instance
    mode, config.mode = config.mode, :client
    @ddl ||= MCollective::DDL::AgentDDL.new(JOB["agent"], :agent)
  ensure
    config.mode = mode
  end

  def describe
    actions = ddl.entities.map do |name, action|
      {
        :action => name, :description => action[:description].to_s, :display => action[:display],
        :input => Hash[action[:input].map { |key, input| [key, describe_input(input)] }],
        :output => Hash[action[:output].map { |key, output| [key, texts(output, :description, :display_as).merge(:default => output[:default])] }],
        :aggregate => Array(action[:aggregate]).map { |a| {:function => a[:function], :args => a[:args].first(2)} }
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

  def activate
    MusterDaemon.prepare
    agent = MusterDaemon.load_agent(JOB["agent"])
    is_active, warning = with_last_warning { MusterDaemon.activates?(agent) }
    return {:declined => true, :message => warning} unless is_active
    ddl # An agent that reads its own DDL hides what is wrong with it.
    MusterDaemon.register(JOB["agent"], agent)
    describe
  end

  # An agent that declines often says why in its log.
  def with_last_warning
    warning = nil
    MCollective::Log.singleton_class.prepend(Module.new do
      [:warn, :error, :fatal].each do |level|
        define_method(level) { |text| super(warning = text) }
      end
    end)
    [yield, warning.to_s.lines.first.to_s.strip]
  end

  def run
    request = JOB["request"]
    agent = MusterDaemon.start(request["limit"] / 2.0)
    data = inputs(request, agent.ddl.action_interface(request["action"])[:input] || {})
    body = {:agent => JOB["agent"], :action => request["action"], :caller => request["caller"], :data => data.merge(:process_results => true)}
    message = {
      :body => body, :agent => JOB["agent"], :requestid => request["id"], :callerid => request["caller"], :senderid => request["sender"],
      :collective => request["collective"], :msgtime => request["time"], :ttl => request["ttl"]
    }
    reply = agent.handlemsg(message, nil)
    status = {:status => reply[:statuscode].to_i, :message => reply[:statusmsg].to_s}
    return status.merge(:marshalled => [Marshal.dump(portable(reply[:data]))].pack("m0")) if request["marshalled"]
    status.merge(:data => reply[:data].is_a?(Hash) ? reply[:data] : {:data => reply[:data]})
  end

  # The node writes the marshalled inputs itself, and they hold only plain data.
  def inputs(request, declared)
    sent = request["marshalled"] ? Marshal.load(request["marshalled"].unpack("m0").first) : {}
    Hash[request["inputs"].map do |name, value|
      key = declared.include?(name) || sent.include?(name) && !declared.include?(name.to_sym) ? name : name.to_sym
      input = declared[key] || {}
      next [key, restore(value, input)] if [:float, :list, :string].include?(input[:type])
      [key, sent.fetch(name) { sent.fetch(name.to_sym, value) }]
    end]
  end

  # Copies a value, with the objects that the node does not read turned into text.
  def portable(value)
    case value
    when Symbol then value
    when String then [Encoding::BINARY, Encoding::UTF_8].include?(value.encoding) ? String.new(value) : plain(value)
    when Time then value.year.between?(1900, 9999) ? value.dup : value.to_s
    when Array then value.map { |item| portable(item) }
    when Hash then Hash[value.map { |key, item| [portable(key), portable(item)] }]
    else plain(value)
    end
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
rescue ScriptError, StandardError, SystemExit, SystemStackError => e
  place = e.backtrace.find { |frame| frame.start_with?(JOB["ddl"], JOB["files"][JOB["agent"]] || JOB["ddl"]) }
  result = {:error => [place.to_s[/\A.*:\d+/], e.message.lines.first.to_s.strip].compact.join(": ")}
end
answer.write(JSON.generate(MusterHost.plain(result)))
answer.close
