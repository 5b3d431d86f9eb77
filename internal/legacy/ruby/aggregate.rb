# Runs a site's own aggregates over the replies to one call. The job follows this
# script as JSON, and the answer is JSON on standard output.

answer = $stdout.dup
$stdout.reopen($stderr) # What an aggregate prints must not mix with the answer.

require "json"
JOB = JSON.parse(DATA.read.force_encoding("UTF-8"))
$stdin.reopen(File::NULL)
require "mcollective" # This is Muster's client library, which is first on the load path.
$LOAD_PATH.concat(JOB["settings"]["libdir"])
MCollective::Config.instance.define_singleton_method(:settings) { |*| JOB["settings"] }

module MusterAggregate
  extend self

  def summarize(wanted)
    load wanted["file"]
    output = wanted["output"].to_sym
    arguments = MCollective::Muster::ReplyHash.convert(wanted["arguments"])
    format = arguments.delete(:format) if arguments.is_a?(Hash)
    function = MCollective::Aggregate.const_get(wanted["function"].capitalize, false)
    aggregate = function.new(output, arguments, format, JOB["action"])
    MCollective::Muster::ReplyHash.convert(JOB["replies"]).each do |reply|
      value = reply[:data][output] if reply[:data].is_a?(Hash)
      aggregate.process_result(value, reply) if reply[:statuscode] == 0 || !value.nil?
    end
    {:text => utf8(aggregate.summarize)}
  rescue ScriptError, StandardError => e
    place = e.backtrace.find { |frame| frame.start_with?(wanted["file"]) }
    {:error => utf8("#{place.to_s[/\A.*:\d+/] || wanted["file"]}: #{e.message.lines.first}").strip}
  end

  def utf8(value)
    value.to_s.dup.force_encoding("UTF-8").scrub
  end
end

answer.write(JSON.generate(JOB["aggregates"].map { |wanted| MusterAggregate.summarize(wanted) }))
answer.close
