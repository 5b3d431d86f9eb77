module MCollective
  module RPC
    # A Result is one node's reply. It reads as a hash of :sender, :statuscode, :statusmsg and :data.
    class Result
      include Enumerable

      attr_reader :agent, :action, :results, :ddl

      # from_entry returns the Result of an entry of mco's --jsonl.
      def self.from_entry(entry, ddl)
        # The names of facts are strings in MCollective, and outputs are symbols whatever they look like.
        facts = entry["agent"] == "rpcutil" && %w[inventory get_fact get_facts].include?(entry["action"])
        data = Muster::ReplyHash.new
        entry["data"].to_h.each { |name, value| data[name.to_sym] = Muster::ReplyHash.convert(value, !facts) }
        fields = %w[sender statuscode statusmsg].map { |name| [name.to_sym, entry[name]] }.to_h
        new(entry["agent"], entry["action"], fields.merge(:data => unwrap(data, entry, ddl)), ddl)
      end

      # A node puts a reply that is not a hash under the key "data", which the action then does not declare.
      def self.unwrap(data, entry, ddl)
        declared = ddl.action_interface(entry["action"]).dig(:output, :data)
        data.keys == [:data] && !data[:data].is_a?(Hash) && !declared ? data[:data] : data
      end
      private_class_method :unwrap

      def initialize(agent, action, results = {}, ddl = nil)
        @agent = agent
        @action = action
        @results = Muster::ReplyHash[results]
        @ddl = ddl
      end

      def [](key)
        results[key]
      end

      def []=(key, value)
        results[key] = value
      end

      def fetch(key, *default, &block)
        results.fetch(key, *default, &block)
      end

      def data
        self[:data]
      end

      def each(&block)
        results.each_pair(&block)
      end

      def <=>(other)
        self[:sender] <=> other[:sender]
      end

      def to_json(*state)
        {:agent => agent, :action => action}.merge(results).to_json(*state)
      end

      def inspect
        "#<#{self.class} @agent=#{agent.inspect}, @action=#{action.inspect}, @results=#{results.inspect}>"
      end
    end
  end
end
