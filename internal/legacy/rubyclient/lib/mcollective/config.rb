module MCollective
  # Config holds the client's settings, as mco reads them. They are loaded when first used.
  class Config
    include Singleton
    include Muster::Incomplete

    # file is the configuration that the script has chosen, or nil for mco's default.
    attr_reader :file

    # As in MCollective, the first configuration stays.
    def loadconfig(path)
      @file ||= named(path)
      settings
      true
    end

    def configured
      !@settings.nil?
    end

    %w[
      configfile identity collectives main_collective libdir loglevel ttl rpclimitmethod pluginconf
      default_discovery_method default_discovery_options default_batch_size default_batch_sleep_time discovery_timeout
    ].each { |name| define_method(name) { settings[name] } }

    def configdir
      File.dirname(configfile)
    end

    def direct_addressing
      true
    end

    def color
      STDOUT.tty? && ENV["NO_COLOR"].to_s.empty? && settings["color"]
    end

    # default_file returns the path of mco's default configuration.
    def default_file
      @default_file ||= settings(nil)["configfile"]
    rescue RuntimeError
      @default_file = File.expand_path("~/.mcollective") # The first use reports what is wrong.
    end

    # named returns nil for the default configuration, because mco merges several files into that one.
    def named(path)
      path.nil? || path.equal?(@default_file) ? nil : File.expand_path(path.to_s)
    end

    # settings returns those of a configuration file, and puts its libdirs last on the load path.
    def settings(path = @file)
      (@settings ||= {})[path] ||= Muster::Bridge.ask("settings", path).tap do |read|
        $LOAD_PATH.concat(read["libdir"] - $LOAD_PATH)
        read["pluginconf"].merge!(plugin_files(File.dirname(read["configfile"])))
      end
    end

    private

    # mco does not read plugin.d, but MCollective's client did.
    def plugin_files(dir)
      files = Dir.glob(File.join(dir, "plugin.d", "*.cfg")).select { |path| File.readable?(path) }
      files.sort.each_with_object({}) do |path, values|
        File.read(path, :mode => "r:bom|utf-8").scrub.scan(/^[ \t]*([^#\s=]+)[ \t]*=(.*)$/) do |key, value|
          values["#{File.basename(path, '.cfg')}.#{key}"] = value.strip
        end
      end
    end
  end
end
