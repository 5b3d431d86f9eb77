# Runs a site's own aggregates over the replies to one call. The job follows this
# script as JSON, and the answer is JSON on standard output.

answer = $stdout.dup
$stdout.reopen($stderr) # What an aggregate prints must not mix with the answer.

require "json"
require "stringio"
JOB = JSON.parse(DATA.read.force_encoding("UTF-8"))
$stdin.reopen(File::NULL)
$LOAD_PATH.unshift(*JOB["libdirs"].reverse)

begin
  require "mcollective"
  require "mcollective/aggregate"
rescue LoadError
  # An operator's host need not keep MCollective, because aggregates use little of it.
  module MCollective
    module Log
      %w[debug info warn error fatal].each { |level| define_singleton_method(level) { |*| } }
    end

    class Aggregate
      module Result
        Base = Struct.new(:result, :aggregate_format, :action)

        class NumericResult < Base
          def to_s
            result[:value].nil? ? "" : aggregate_format % result[:value]
          end
        end

        class CollectionResult < Base
          def to_s
            result[:value].sort_by(&:last).reverse_each.map { |pair| aggregate_format % pair }.join("\n")
          end
        end
      end

      class Base
        attr_accessor :name, :result, :output_name, :action, :aggregate_format, :arguments

        def initialize(*settings)
          @output_name, @arguments, @aggregate_format, @action = settings
          @name = self.class.name
          @result = {:output => @output_name}
          startup_hook
        end

        def result_class(type)
          {"numeric" => Result::NumericResult, "collection" => Result::CollectionResult}.fetch(type.to_s)
        end

        def summarize
          result_class(result[:type]).new(result, aggregate_format, action)
        end
      end
    end
  end
end

module MusterAggregate
  extend self

  # JSON does not say which keys were symbols, so each can be read either way.
  def restore(value)
    case value
    when Array then value.map { |item| restore(item) }
    when Hash
      either = Hash.new { |hash, key| hash.fetch(key.to_s.to_sym, nil) }
      value.each_with_object(either) { |(key, item), hash| hash[key.to_sym] = restore(item) }
    else value
    end
  end

  def summarize(wanted)
    load wanted["file"]
    output = wanted["output"].to_sym
    arguments = restore(wanted["arguments"])
    format = arguments.delete(:format) if arguments.is_a?(Hash)
    function = MCollective::Aggregate.const_get(wanted["function"].capitalize, false)
    aggregate = function.new(output, arguments, format, JOB["action"])
    restore(JOB["replies"]).each do |reply|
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
