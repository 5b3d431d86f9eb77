module MCollective
  module Muster
    # A ReplyWord is a string in a reply that an agent may have written as a symbol, such as :stopped.
    # JSON does not tell the two apart, so it equals both.
    class ReplyWord < String
      PATTERN = /\A[a-z_][a-z0-9_]*\z/.freeze

      def ==(other)
        super(other.is_a?(Symbol) ? other.to_s : other)
      end

      # YAML shows it as a plain string.
      def encode_with(coder)
        coder.represent_object(nil, String.new(self))
      end

      # SymbolCase lets "when :stopped" match a ReplyWord. It changes no other comparison.
      module SymbolCase
        def ===(other)
          ReplyWord === other ? other == self : super
        end
      end
      Symbol.prepend(SymbolCase)
    end
  end
end
