module MCollective
  module Muster
    # A ReplyHash is a hash within a reply. JSON does not say whether an agent wrote a key as a symbol
    # or as a string, so either form finds it.
    class ReplyHash < Hash
      WORD = /\A[A-Za-z_][A-Za-z0-9_]*\z/.freeze

      # convert returns parsed JSON with a ReplyHash for each object, and a ReplyWord for each word. An
      # object whose keys are all words lists them as symbols. Any other has keys such as paths, which stay
      # strings. If symbols is false, the value is known to have none.
      def self.convert(value, symbols = true)
        case value
        when Array then value.map { |item| convert(item, symbols) }
        when String then symbols && value =~ ReplyWord::PATTERN ? ReplyWord.new(value) : value
        when Hash
          words = symbols && value.each_key.all? { |key| key =~ WORD }
          value.each_with_object(new) { |(key, item), hash| hash[words ? key.to_sym : key] = convert(item, symbols) }
        else value
        end
      end

      alias holds? key?
      private :holds?

      %i[[] []= fetch dig key? has_key? include? member? delete assoc].each do |name|
        define_method(name) { |key, *rest, &block| super(stored(key), *rest, &block) }
      end

      %i[values_at fetch_values slice].each do |name|
        define_method(name) { |*keys, &block| super(*keys.map { |key| stored(key) }, &block) }
      end

      # YAML shows it as a plain hash.
      def encode_with(coder)
        coder.represent_map(nil, to_h)
      end

      private

      def stored(key)
        return key if holds?(key)

        other = key.is_a?(String) ? key.to_sym : key.to_s
        holds?(other) ? other : key
      end
    end
  end
end
