# frozen_string_literal: true

module PuppetX
  module Muster
    # A Value is a manifest's value as text. It remembers whether that was Sensitive.
    class Value
      attr_reader :text

      def initialize(given, secret: false)
        @secret = secret
        @text = flatten(given)
      end

      def secret?
        @secret
      end

      # Ruby's own error messages inspect objects, and must not show the text.
      def inspect
        '[redacted]'
      end

      # Returns a program's output without this value, if it is a secret.
      def redact(output)
        return output if !secret? || text.strip.empty?

        output.gsub(text.strip, '[redacted]')
      end

      private

      # Puppet 8 resolves a Deferred value only when it applies the resource that holds it.
      def flatten(given)
        return flatten(given.resolve) if given.respond_to?(:resolve)
        return given.map { |item| flatten(item) }.join(',') if given.is_a?(Array)
        return given.to_s unless given.respond_to?(:unwrap)

        @secret = true
        flatten(given.unwrap)
      end
    end
  end
end
