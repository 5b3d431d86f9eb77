module MCollective
  # An Optionparser reads the options that all clients share, from MCOLLECTIVE_EXTRA_OPTS and ARGV.
  class Optionparser
    attr_reader :parser

    def initialize(defaults = {}, include_sections = nil, exclude_sections = nil)
      @parser = ::OptionParser.new
      @options = Util.default_options.merge(defaults)
      @sections = ["common", *include_sections] - [*exclude_sections]
    end

    # parse yields the parser and the options, so that a script can add its own. It returns the options.
    def parse(&block)
      # Only the whole word on the command line counts: not an abbreviation, nor the environment's.
      typed_all = ARGV.take_while { |word| word != "--" }.include?("--all")
      define(&block)
      @parser.environment("MCOLLECTIVE_EXTRA_OPTS")
      @parser.parse!
      @options[:whole_fleet] &&= typed_all
      Config.instance.loadconfig(@options[:config]) if @options[:config]
      @options
    end

    # define adds the options to the parser, and parses nothing.
    def define
      yield @parser, @options if block_given?
      add_required_options
      add_common_options if @sections.include?("common")
      add_filter_options if @sections.include?("filter")
      add_muster_options unless @sections.empty?
    end

    private

    def heading(text)
      @parser.separator ""
      @parser.separator text
    end

    def store(key, *definition)
      @parser.on(*definition) { |value| @options[key] = value }
    end

    def add_required_options
      store :config, "-c", "--config FILE", "Read this file in place of client.cfg"
      store :verbose, "-v", "--verbose", "Show more detail"
      @parser.on("-h", "--help", "Show this help") do
        puts @parser
        exit
      end
    end

    def add_common_options
      heading "Common Options"
      store :collective, "-T", "--target COLLECTIVE", /.*\S.*/, "Address this collective"
      @parser.on("-t", "--timeout SECONDS", Numeric, "Wait this long for each node") do |seconds|
        @options[:timeout] = seconds == 5 ? 5.0 : seconds # The integer 5 stands for no timeout.
      end
      store :disctimeout, "--dt", "--discovery-timeout SECONDS", Numeric, "Listen this long under --dm mc"
      store :connection_timeout, "--connection-timeout SECONDS", Numeric, "Try this long to reach a broker"
      store :ttl, "--ttl SECONDS", Numeric, "Keep a request valid for this long"
      @parser.on("-q", "--quiet", "Undo --verbose") { @options[:verbose] = false }
      store :sort, "--sort", "Sort the results by node"
      add_discovery_options
      store :reply_to, "--reply-to TARGET", "Not supported"
      store :publish_timeout, "--publish_timeout SECONDS", "Has no effect"
      store :threaded, "--threaded", "Has no effect"
    end

    def add_discovery_options
      @parser.on("--dm", "--disc-method METHOD", "Find nodes by roster, mc, flatfile or stdin") do |name|
        discover_by(name)
      end
      @parser.on("--do", "--disc-option FILE", "Name the file of --dm flatfile") do |file|
        @options[:discovery_options] << file
      end
      @parser.on("--nodes FILE", "Call only the nodes in this file; - is stdin") do |file|
        discover_by("flatfile")
        @options[:discovery_options] = [file]
      end
    end

    def discover_by(method)
      chosen = @options[:discovery_method] ||= method
      raise "the discovery method cannot be both #{chosen} and #{method}" unless chosen == method
    end

    def add_filter_options
      heading "Host Filters"
      add = ->(key, item) { @options[:filter][key] << item }
      @parser.on("-F", "--wf", "--with-fact TEST", "Nodes whose fact passes this test") do |test|
        add["fact", Util.parse_fact_string(test)]
      end
      @parser.on("-C", "--wc", "--with-class CLASS", "Nodes with this class or /pattern/") { |c| add["cf_class", c] }
      @parser.on("-A", "--wa", "--with-agent AGENT", "Nodes with this agent or /pattern/") { |a| add["agent", a] }
      @parser.on("-I", "--wi", "--with-identity NAME", "Nodes with this name or /pattern/") { |i| add["identity", i] }
      @parser.on("-W", "--with TERMS", "Nodes with all these facts and classes") do |terms|
        raise "the filter of -W is empty" if terms.split.empty?

        facts, classes = terms.split.partition { |term| term =~ %r{\A[^/].*[=<>]|\A[=<>]} }
        facts.each { |test| add["fact", Util.parse_fact_string(test)] }
        classes.each { |name| add["cf_class", name] }
      end
      @parser.on("-S", "--select EXPRESSION", "Nodes that match this expression") do |text|
        add["compound", Matcher.create_compound_callstack(text)]
      end
    end

    # A script's own option of the same name wins over each of these, because it is older.
    def add_muster_options
      heading "Muster Options"
      {
        :whole_fleet => ["--all", "Let an action that can change things go to every node"],
        :online_only => ["--online", "Leave down nodes out"],
        :failure_limit => ["--max-failures COUNT", "Go on with batches until more than N or N% have failed"],
        :call_reason => ["--reason TEXT", "Say why, for the job record and the audit logs"]
      }.each do |key, (flag, description)|
        store(key, flag, description) unless @parser.top.long.key?(flag[/[a-z][a-z-]*/])
      end
    end
  end
end
