module MCollective
  # Matcher keeps a compound filter as a list of tokens, to which some scripts add. mco parses it.
  module Matcher
    extend Muster::Incomplete

    def self.create_compound_callstack(text)
      [{"statement" => text.to_s}]
    end

    def self.expression(tokens)
      words = [tokens].flatten.map do |token|
        value = token.is_a?(Hash) ? token.values.first : token
        value.is_a?(Hash) ? data_call(value) : value.to_s
      end
      Util.utf8(words.join(" "), "a filter")
    end

    def self.data_call(call)
      argument = call["params"] && %("#{call['params'].to_s.gsub(/["\\]/) { |c| "\\#{c}" }}")
      field = call["value"] && ".#{call['value']}"
      "#{call['name']}(#{argument})#{field}#{call['operator']}#{Muster::Selection.text(call['r_compare'])}"
    end
    private_class_method :data_call
  end
end
