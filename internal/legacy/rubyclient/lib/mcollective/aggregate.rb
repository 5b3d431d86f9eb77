module MCollective
  # An Aggregate computes the summaries that an action declares. A function that is not defined here is
  # loaded from mcollective/aggregate in a libdir.
  class Aggregate
    module Result
      class Base
        attr_accessor :result, :aggregate_format, :action

        def initialize(result, aggregate_format, action)
          @result = result
          @aggregate_format = aggregate_format
          @action = action
        end

        def result_type
          result[:type]
        end
      end

      class NumericResult < Base
        def to_s
          result[:value].nil? ? "" : format(aggregate_format, result[:value])
        end
      end

      class CollectionResult < Base
        def to_s
          rows = result[:value].sort_by { |value, count| [count, value.to_s] }.reverse
          rows.map { |row| format(aggregate_format, *row) }.join("\n")
        end
      end
    end

    # Base is the superclass of functions, which define startup_hook and process_result.
    class Base
      attr_accessor :name, :result, :output_name, :action, :aggregate_format, :arguments

      def initialize(output_name, arguments, aggregate_format, action)
        @name = self.class.name
        @result = {:output => output_name, :type => nil, :value => nil}
        @output_name = output_name
        @aggregate_format = aggregate_format
        @arguments = arguments
        @action = action
        startup_hook
      end

      def result_class(type)
        {:numeric => Result::NumericResult, :collection => Result::CollectionResult}.fetch(type.to_sym)
      end

      def summarize
        result_class(result[:type]).new(result, aggregate_format, action)
      end
    end

    class Sum < Base
      def startup_hook
        result.update(:type => :numeric, :value => 0)
        @aggregate_format ||= "#{self.class.name[/\w+\z/]} of #{output_name.to_s.gsub('%', '%%')}: %f"
        @count = 0
      end

      def process_result(value, _reply)
        return if value.nil?

        result[:value] += value
        @count += 1
      end
    end

    class Average < Sum
      def summarize
        result[:value] = @count.zero? ? nil : result[:value].fdiv(@count)
        super
      end
    end

    class Summary < Base
      def startup_hook
        result.update(:type => :collection, :value => {})
      end

      def process_result(value, _reply)
        (value.is_a?(Array) ? value : [value].compact).each do |item|
          result[:value][item] = result[:value].fetch(item, 0) + 1
        end
      end

      def summarize
        @aggregate_format ||= "%#{result[:value].keys.map { |value| value.to_s.size }.max}s = %s"
        super
      end
    end

    class Boolean_summary < Summary
      def process_result(value, reply)
        return if value.nil?

        super(arguments.to_h.fetch(value.to_s.to_sym, value.to_s.capitalize), reply)
      end
    end

    # failed lists the functions that gave no summary, each with its output's name.
    attr_reader :failed

    def initialize(interface)
      @failed = []
      @functions = interface[:aggregate].to_a.map do |declared|
        output, arguments = declared[:args]
        attempt(output, :startup) do
          pattern = declared[:format] || (arguments.delete(:format) if arguments.is_a?(Hash))
          # The format is a node's text, and a huge width would exhaust the memory.
          raise "the format is too wide" if pattern =~ /%[^A-Za-z%]*(\d{4}|\*)/

          function_class(declared[:function]).new(output.to_sym, arguments, pattern, interface[:action])
        end
      end.compact
    end

    def call_functions(reply)
      @functions.select! do |function|
        attempt(function.output_name, :process_result) do
          function.process_result(reply[:data][function.output_name], reply)
          true
        end
      end
    end

    def summarize
      summaries = @functions.map do |function|
        attempt(function.output_name, :summarize) { function.summarize.tap(&:to_s) } # A bad format fails in to_s.
      end
      summaries.compact.sort_by { |summary| summary.result[:output].to_s }
    end

    private

    def attempt(output, stage)
      yield
    rescue ScriptError, StandardError => e
      @failed << {:name => output, :type => stage, :message => e.message}
      nil
    end

    def function_class(name)
      raise "#{name.inspect} is not a function's name" unless name =~ /\A[a-z][a-z0-9_]*\z/

      unless Aggregate.const_defined?(name.capitalize, false)
        files = Config.instance.libdir.map { |dir| File.join(dir, "mcollective", "aggregate", "#{name}.rb") }
        require(files.find { |file| File.file?(file) } || raise("no libdir has mcollective/aggregate/#{name}.rb"))
      end
      Aggregate.const_get(name.capitalize, false)
    end
  end
end
