module MCollective
  module Data
    class Shy_data < Base
      activate_when { PluginManager["shy_agent"] }
    end
  end
end
