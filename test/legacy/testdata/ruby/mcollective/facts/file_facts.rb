# Stands in for the yaml source, which fails on Debian's own Ruby.
module MCollective
  module Facts
    class File_facts < Base
      def load_facts_from_source
        YAML.load_file(Config.instance.pluginconf["yaml"])
      end
    end
  end
end
