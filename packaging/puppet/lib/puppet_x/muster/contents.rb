# frozen_string_literal: true

require_relative 'settings'

module PuppetX
  module Muster
    # Contents builds the files of one configuration from its fragments.
    class Contents
      HEADER = "# Written by Puppet's muster module, which undoes any change.\n"

      Item = Struct.new(:bytes, :secret) do
        def inspect
          '[redacted]'
        end
      end

      # Maps each path, relative to the configuration directory, to its Item.
      attr_reader :files

      # The block returns the bytes of a source.
      def initialize(fragments, main, &fetch)
        @fetch = fetch
        @settings = fragments.group_by { |fragment| fragment[:file] || main }.transform_values { |own| Settings.new(own) }
        # Files are installed in this order, so that none arrives before those that it refers to.
        @files = copies(fragments).merge(policies(fragments))
        @settings.sort_by { |path, _| (path == main) ? 1 : 0 }.each do |path, settings|
          @files[path] = Item.new((HEADER + settings.text).b, settings.secret? || path != main)
        end
      end

      def redact(output)
        @settings.values.reduce(output) { |text, settings| settings.redact(text) }
      end

      private

      def copies(fragments)
        all = fragments.sort_by { |fragment| fragment[:order] }.map { |fragment| fragment[:files] }.reduce({}, :merge)
        all.transform_values do |file|
          text = file['source'] ? @fetch.call(file['source']) : Value.new(file['content']).text
          Item.new(text.b, file['secret'] == true)
        end
      end

      def policies(fragments)
        by_agent = fragments.select { |fragment| fragment[:agent] }.group_by { |fragment| fragment[:agent] }
        by_agent.to_h { |agent, own| ["policies/#{agent}.policy", Item.new(policy(agent, own).b, true)] }
      end

      def policy(agent, fragments)
        default = fragments.map { |fragment| fragment[:policy_default] }.compact.first
        raise Puppet::Error, "#{fragments.first.title} needs muster::actionpolicy { '#{agent}': }" unless default

        sorted = fragments.sort_by { |fragment| [fragment[:order], leniency(fragment[:rules].first), fragment.title] }
        HEADER + ["policy default #{default}", *sorted.flat_map { |fragment| fragment[:rules] }].join("\n") + "\n"
      end

      # Of rules with the same order, the stricter comes first, because the first match decides.
      def leniency(rule)
        case rule
        when %r{\Adeny} then 0
        when %r{\Aallow with} then 1
        else 2
        end
      end
    end
  end
end
