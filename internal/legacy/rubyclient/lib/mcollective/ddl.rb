module MCollective
  # A DDL describes an agent. It comes from the nodes, through mco.
  class DDL
    include Muster::Incomplete
    extend Muster::Incomplete

    attr_reader :meta, :entities

    def self.fetch(agent, config, collective)
      Muster::Bridge.ask("describe", config, :agent => agent.to_s, :collective => collective)
    end

    def initialize(agent, type = :agent, schema = nil)
      raise Unsupported, "the DDL of a #{type} plugin" unless type.to_sym == :agent

      schema ||= DDL.fetch(agent, Config.instance.file, nil)
      @meta = Muster::ReplyHash.convert(schema["metadata"])
      @entities = schema["actions"].to_a.map { |action| [action["action"], interface(action)] }.to_h
    end

    def actions
      @entities.keys
    end

    def action_interface(name)
      @entities[name.to_s] || {}
    end

    private

    def interface(action)
      {
        :action => action["action"], :description => action["description"],
        :display => action["display"].to_s.empty? ? :failed : action["display"].to_sym,
        :input => fields(action["input"]), :output => fields(action["output"]),
        :aggregate => Muster::ReplyHash.convert(action["aggregate"].to_a)
      }
    end

    def fields(declared)
      Muster::ReplyHash.convert(declared.to_h).each_value { |field| field[:type] &&= field[:type].to_sym }
    end
  end
end
