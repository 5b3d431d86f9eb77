module MCollective
  # Applications starts the application that mco has found for "mco NAME".
  module Applications
    extend Muster::Incomplete

    def self.run_file(file)
      $0 = name = File.basename(file, ".rb")
      Config.instance.libdir # This puts the site's helpers on the load path.
      require file
      constant = Application.constants(false).find { |defined| defined.to_s.casecmp?(name) }
      raise "it does not define #{Application}::#{name.capitalize}" unless constant
    rescue ScriptError, StandardError => e
      abort "The #{name} application failed to load from #{file}: #{e.message}"
    else
      Application.const_get(constant).new.run
    end
  end
end
