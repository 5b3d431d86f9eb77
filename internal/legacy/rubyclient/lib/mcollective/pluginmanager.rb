module MCollective
  # PluginManager only loads a site's helper classes from its libdirs.
  module PluginManager
    extend Muster::Incomplete

    def self.loadclass(name, squash_failures = false)
      Config.instance.libdir
      require name.downcase.gsub("::", "/")
    rescue ScriptError, StandardError
      raise unless squash_failures
    end

    def self.[](name)
      raise Unsupported, "MCollective::PluginManager[#{name.inspect}]"
    end
  end
end
