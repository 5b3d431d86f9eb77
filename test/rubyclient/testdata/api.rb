# This script checks the library against three connected nodes, and aborts at the first difference.
require "mcollective"
include MCollective::RPC

ALL = %w[node1.lab node2.lab node3.lab].freeze

def same(want, got)
  abort "#{caller.first}: got #{got.inspect}, want #{want.inspect}" unless want == got
end

def refused(kind, text)
  yield
  abort "#{caller.first}: nothing was raised"
rescue kind => e
  same text, e.message[text] || e.message
end

def senders(results)
  results.map { |result| result[:sender] }.sort
end

def filters
  rpc = rpcclient("rpcutil")
  same ALL, rpc.discover
  rpc.fact_filter "hostname", /NODE[12]/i
  same ALL.first(2), rpc.discover
  rpc.compound_filter "not hostname=node1"
  same ["node2.lab"], senders(rpc.ping)
  rpc.reset_filter
  rpc.identity_filter "node1.lab"
  rpc.identity_filter "/3/"
  rpc.agent_filter "shell"
  same %w[node1.lab node3.lab], senders(rpc.ping)
  rpc.class_filter "no::such::class"
  same [], rpc.ping

  rpc.reset_filter
  rpc.compound_filter "hostname=/[23]/"
  call = {"name" => "fact", "params" => "hostname", "value" => "value", "operator" => "==", "r_compare" => "node3"}
  rpc.filter["compound"][0].push({"and" => "and"}, {"fstatement" => call})
  same ["node3.lab"], rpc.discover
  refused(RuntimeError, "identity filter is nil") { rpc.identity_filter nil }
end

def targets
  rpc = rpcclient("rpcutil")
  same ["node2.lab"], rpc.discover(:nodes => "node2.lab")
  same ["node2.lab"], senders(rpc.ping)
  same ["node3.lab"], senders(rpc.custom_request("ping", {}, ALL, "identity" => /node3/))
  same [], rpc.custom_request("ping", {}, [])
  refused(RuntimeError, "empty") { rpc.discover(:nodes => []) }
  rpc.reset
  rpc.limit_targets = "67%"
  same ALL.first(2), senders(rpc.ping)
  rpc.limit_targets = 1
  rpc.limit_seed = 7
  same senders(rpc.ping), senders(rpc.ping)
end

def results
  rpc = rpcclient("rpcutil")
  seen = []
  stats = rpc.get_fact(:fact => :hostname, :batch_size => 2, :batch_sleep_time => 0) do |message, result|
    same message[:senderid], result[:sender]
    same [0, "OK"], message[:body].values_at(:statuscode, :statusmsg)
    seen << message[:body][:data][:value]
  end
  same %w[node1 node2 node3], seen.sort
  same [3, 3, 3, 0, []], %i[discovered responses okcount failcount noresponsefrom].map { |name| stats[name] }
  same({"node1" => 1, "node2" => 1, "node3" => 1}, stats.aggregate_summary.first.result[:value])

  facts = rpc.inventory.min[:data][:facts]
  same ["node1", "node1", [String]], [facts["hostname"], facts[:hostname], facts.keys.map(&:class).uniq]
  same true, rpc.ddl.actions.include?("get_fact")
end

def symbols
  data = MCollective::Muster::ReplyHash.convert("rows" => [{"item" => "bolt"}], "ready" => "yes")
  same({:rows => [{:item => "bolt"}], :ready => "yes"}.to_yaml, data.to_yaml)
  item = data.dig("rows", 0, :item)
  same [true, true, false, 1], [item == :bolt, item == "bolt", item != :bolt, {"bolt" => 1}[item]]
  kinds = [item, "bolt"].map do |value|
    case value
    when :bolt then "symbol"
    when "bolt" then "string"
    end
  end
  same %w[symbol string], kinds
end

# Inputs arrive unchanged, and are on no command line of mco.
def inputs
  shell = rpcclient("shell")
  shell.identity_filter "node1.lab"
  text = "007 $(false) `x` é\e[2J"
  result = shell.run(:command => "printf %s #{text.shellescape}", :user => nil).first
  same text, result[:data][:stdout]
  same true, Helpers.rpcresults([result], :force_display_mode => :always).include?('é\e[2J')
  processes = shell.run(:command => "ps -eo args | grep ruby-bridg[e] # hunter2").first[:data][:stdout]
  same [true, []], [processes.include?("ruby-bridge call"), processes.lines.grep(/ruby-bridge.*hunter2/)]
  refused(MCollective::DDLValidationError, "must be text") { shell.run(:command => 7) }
  refused(MCollective::DDLValidationError, 'no action "rnu"') { shell.rnu }
  refused(MCollective::DDLValidationError, "not UTF-8") { shell.run(:command => "\xff".b) }
  same String, shell.run(:command => "true", :process_results => false).class
  same({"node1.lab" => "running"}, shell.stats.outcomes)
end

def unsupported
  rpc = rpcclient("rpcutil")
  refused(MCollective::Unsupported, "MCollective::Client") { MCollective::Client.new({}) }
  refused(MCollective::Unsupported, "Util.subscribe") { MCollective::Util.subscribe([]) }
  refused(MCollective::Unsupported, "Client#client") { rpc.client }
  refused(MCollective::Unsupported, "reply_to") { rpc.reply_to = "/queue/x" }
  rpc.discovery_method = "puppetdb"
  refused(MCollective::Unsupported, "puppetdb") { rpc.ping }
end

def helpers
  util = MCollective::Util
  pairs = [%w[1.9 1.10], %w[1.0 1.0], %w[2.0-1 2.0.1], %w[1.2b 1.2a], %w[1.02 1.1], %w[1.0.1 1.0]]
  same [-1, 0, -1, 1, -1, 1], pairs.map { |pair| util.versioncmp(*pair) }
  same({:fact => "a", :value => "/x=y/", :operator => "=~"}, util.parse_fact_string("a = /x=y/"))
  same({:fact => "a", :value => "4", :operator => ">="}, util.parse_fact_string("a=>4"))
  same "  one two\n  three", util.align_text("one two three", 10, 2)
  same [true, false, "plain"], [util.str_to_bool("Y"), util.str_to_bool(0), util.colorize(:red, "plain")]
  same [[1, 2], [3, nil]], [1, 2, 3].in_groups_of(2)
end

%i[filters targets results symbols inputs unsupported helpers].each { |check| send(check) }
puts "All checks passed."
