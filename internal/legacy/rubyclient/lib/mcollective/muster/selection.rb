module MCollective
  module Muster
    # Selection turns MCollective's filters and discovery options into those of mco.
    module Selection
      # An ImpliedAgent is the agent filter that rpcclient adds. It does not count as a choice of nodes.
      ImpliedAgent = Class.new(String)

      module_function

      # filter returns mco's form of a filter. It leaves out the agent that is being called, so that
      # a named node that lacks the agent fails.
      def filter(given, called = nil)
        unknown = given.keys - Util.empty_filter.keys - ["collective"]
        raise Unsupported, "the filter key #{unknown.first.inspect}" unless unknown.empty?

        items = ->(key) { [given.fetch(key, [])].flatten }
        agents = items["agent"].reject { |name| name.is_a?(ImpliedAgent) && name == called }
        {
          :facts => items["fact"].map { |fact| fact_test(fact) },
          :classes => items["cf_class"].map { |name| text(name) },
          :agents => agents.map { |name| text(name) },
          :identities => items["identity"].map { |name| text(name) },
          :select => [given.fetch("compound", [])].flatten(1).map { |tokens| Matcher.expression(tokens) }
        }
      end

      # narrows? reports whether a filter holds anything that the script or its user chose.
      def narrows?(given)
        Util.empty_filter.keys.any? { |key| [given.fetch(key, [])].flatten.any? { |item| !item.is_a?(ImpliedAgent) } }
      end

      def fact_test(fact)
        fact.is_a?(Hash) ? "#{fact[:fact]}#{fact[:operator]}#{text(fact[:value])}" : text(fact)
      end

      def text(value)
        return Util.utf8(value.to_s, "a filter") unless value.is_a?(Regexp)
        raise Unsupported, "the x flag of #{value.inspect}" if value.options & Regexp::EXTENDED != 0

        flags = "#{'(?i)' if value.casefold?}#{'(?s)' if value.options & Regexp::MULTILINE != 0}"
        "/#{flags}#{value.source}/"
      end

      # node_list returns the text of the list of nodes that a discovery method names, or nil.
      def node_list(method, options)
        case method
        when "roster", "mc" then nil
        when "stdin" then read("-")
        when "flatfile" then read(options.first || raise("the flatfile method needs a file: give --nodes FILE"))
        else raise Unsupported, "the discovery method #{method}"
        end
      end

      # A pipe can be read only once, so its text is kept for later calls.
      def read(file)
        return File.binread(file) if file != "-" && File.file?(file)

        (@piped ||= {})[file] ||= file == "-" ? $stdin.read : File.binread(file)
      end
    end
  end
end
