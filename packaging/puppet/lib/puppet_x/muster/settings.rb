# frozen_string_literal: true

require_relative 'value'

module PuppetX
  module Muster
    # Settings merges the fragments of one file of "key = value" lines. Its errors never quote a value.
    class Settings
      SECRET_KEY = %r{(\A|[._])(psk|pass|password|passphrase|token|secret|secret_id|role_id|api_key)\z}i.freeze
      # A word that starts with a quote runs to the closing quote, and hides any # before that.
      QUOTED = %r{(?<![^ ])("[^"]*"|'[^']*')}.freeze

      Entry = Struct.new(:key, :value, :fragment)

      def initialize(fragments)
        chosen = entries(fragments, :settings).group_by(&:key).map { |_, rivals| winner(rivals) }
        repeated = entries(fragments, :repeated).sort_by { |entry| [entry.fragment[:order], entry.value.text] }
        @entries = chosen.sort_by { |entry| position(entry) } + repeated.uniq { |entry| [entry.key, entry.value.text] }
      end

      # Returns the settings in a file's text, by key.
      def self.parse(text)
        text.dup.force_encoding('UTF-8').scrub.scan(%r{^\s*([\w.-]+)\s*=(.*)$}).to_h.transform_values(&:strip)
      end

      def text
        @entries.map { |entry| "#{entry.key} = #{entry.value.text}\n" }.join
      end

      def secret?
        @entries.any? { |entry| entry.value.secret? }
      end

      # Returns a program's output without the secrets. A complaint about a setting quotes its value,
      # perhaps escaped or shortened, so the quotation goes too.
      def redact(output)
        @entries.select { |entry| entry.value.secret? }.reduce(output) do |text, entry|
          entry.value.redact(text.gsub(%r{(#{Regexp.escape(entry.key)}: )"(\\.|[^"\\])*"}, '\1[redacted]'))
        end
      end

      private

      # Muster reads most keys in any letter case, and takes the last line, so that must be the winner's.
      def position(entry)
        [entry.key.downcase, entry.fragment[:fixed_by] ? 1 : 0, entry.fragment[:order], entry.key]
      end

      def entries(fragments, parameter)
        fragments.flat_map do |fragment|
          given = fragment[parameter].reject { |_, value| value.nil? || value == :undef }
          given.map { |key, value| checked(Entry.new(key, Value.new(value, secret: SECRET_KEY.match?(key)), fragment)) }
        end
      end

      def checked(entry)
        problem = problem_with(entry.value)
        raise Puppet::Error, "#{entry.fragment.title}: the value of #{entry.key} #{problem}" if problem

        entry
      end

      def problem_with(value)
        text = value.text
        return 'is not UTF-8' unless text.valid_encoding?
        return 'has a line break, a tab or another control character' if text.match?(%r{[[:cntrl:]\u2028\u2029]})
        return 'starts or ends with a space, which would be lost' if text.match?(%r{\A[[:space:]]|[[:space:]]\z})
        return if value.secret? || !text.gsub(QUOTED, 'x').match?(%r{(\A| )#})

        "has a # that would start a comment; put quotes around it, or make it Sensitive if it is a secret or a plugin's"
      end

      def winner(rivals)
        fixed = rivals.find { |entry| entry.fragment[:fixed_by] }
        best = fixed || rivals.max_by { |entry| entry.fragment[:order] }
        other = rivals.find do |entry|
          entry.value.text != best.value.text && (fixed || entry.fragment[:order] == best.fragment[:order])
        end
        return best unless other
        raise Puppet::Error, "#{other.fragment.title} may not set #{best.key}; use #{fixed.fragment[:fixed_by]}" if fixed

        raise Puppet::Error, "#{best.fragment.title} and #{other.fragment.title} give #{best.key} different values " \
                             "at order #{best.fragment[:order]}; give one of them a higher order"
      end
    end
  end
end
