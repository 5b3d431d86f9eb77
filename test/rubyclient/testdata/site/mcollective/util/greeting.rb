module MCollective
  module Util
    module Greeting
      def self.text(configuration)
        "#{Config.instance.pluginconf['greet.prefix']} #{JSON.generate(configuration.sort.to_h)}"
      end
    end
  end
end
