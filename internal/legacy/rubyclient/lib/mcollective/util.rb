module MCollective
  # Util has the helpers that clients use. Sites add their own classes to it.
  module Util
    extend Muster::Incomplete

    COLORS = {:reset => 0, :bold => 1, :red => 31, :green => 32, :yellow => 33, :cyan => 36}.freeze
    OPERATORS = {"=>" => ">=", "=<" => "<=", "=" => "=="}.freeze

    class << self
      def empty_filter
        %w[fact cf_class agent identity compound].map { |key| [key, []] }.to_h
      end

      def empty_filter?(filter)
        filter.values.all?(&:empty?)
      end

      # A :config of nil is mco's default, and a :timeout of 5 is the action's own, as in MCollective.
      def default_options
        {
          :verbose => false, :timeout => 5, :disctimeout => nil, :config => Config.instance.file, :collective => nil,
          :discovery_method => nil, :discovery_options => [], :filter => empty_filter
        }
      end

      def config_file_for_user
        Config.instance.default_file
      end

      def parse_fact_string(text)
        parts = /\A\s*([^\s=<>!]+)\s*(=[=~<>]?|[<>]=?|!=)\s*(\S.*)\z/m.match(text)
        raise "#{text.inspect} is not a fact test such as role=web" unless parts

        name, operator, value = parts.captures
        operator = "=~" if operator == "=" && value =~ %r{\A/.+/\z}
        {:fact => name, :value => value, :operator => OPERATORS.fetch(operator, operator)}
      end

      def loadclass(name)
        PluginManager.loadclass(name)
      end

      def color(name)
        COLORS.key?(name) && Config.instance.color ? "\e[#{COLORS[name]}m" : ""
      end

      def colorize(name, text)
        "#{color(name)}#{text}#{color(:reset)}"
      end

      def str_to_bool(value)
        word = value.to_s.strip.downcase
        return true if %w[1 y yes t true].include?(word)
        return false if %w[0 n no f false].include?(word)

        raise "#{value.to_s.inspect} is neither true nor false"
      end

      # versioncmp returns -1, 0 or 1. It orders as MCollective does: a dash before a dot before anything
      # else, and numbers by value unless one has a leading zero.
      def versioncmp(left, right)
        lefts, rights = [left, right].map { |version| version.scan(/\d+|[.-]|[^\d.-]+/) }
        pair = lefts.zip(rights).find { |a, b| b && a != b }
        return left <=> right unless pair

        numeric = pair.all? { |part| part =~ /\A[1-9]/ }
        a, b = pair.map { |part| [%w[- .].index(part) || 2, numeric ? part.to_i : part.upcase] }
        a <=> b
      end

      def shellescape(text)
        Shellwords.escape(text)
      end

      def windows?
        RbConfig::CONFIG["host_os"].match?(/mswin|mingw|cygwin/)
      end

      def absolute_path?(path)
        path.match?(windows? ? %r{\A([A-Za-z]:)?[\\/]} : %r{\A/})
      end

      def command_in_path?(name)
        ENV["PATH"].to_s.split(File::PATH_SEPARATOR).any? { |dir| File.exist?(File.join(dir, name)) }
      end

      def ruby_version
        RUBY_VERSION
      end

      def mcollective_version
        VERSION
      end

      # terminal_dimensions returns the columns and the lines, which are 0 without a terminal.
      def terminal_dimensions(stream = STDOUT, _environment = ENV)
        require "io/console"
        stream.tty? ? stream.winsize.reverse : [0, 0]
      end

      # align_text indents a text, and wraps its lines at spaces.
      def align_text(text, columns = nil, indent = 5)
        columns ||= terminal_dimensions.first.nonzero? || 80
        room = [columns - indent, 1].max
        lines = text.split("\n").flat_map do |line|
          line.size <= room ? [line] : line.scan(/\S.{0,#{room - 1}}(?=\s|\z)|\S+/)
        end
        lines.map { |line| " " * indent + line }.join("\n")
      end

      def field_size(texts, least = 40)
        [least, *texts.map(&:size)].max
      end

      def field_number(size, width = 90)
        [width / size, 1].max
      end

      def get_hidden_input(prompt = "Please enter data: ")
        require "io/console"
        print prompt if prompt
        $stdin.noecho(&:gets)&.chomp
      end

      # printable escapes the characters with which a node's text could control a terminal.
      def printable(text)
        text.to_s.scrub.gsub(/[^[:print:]\n\t]|[\u202a-\u202e\u2066-\u2069]/) { |char| char.dump[1..-2] }
      end

      # utf8 returns a text in UTF-8. Its error names what the text is, and never quotes it.
      def utf8(text, what)
        unlabelled = [Encoding::BINARY, Encoding::US_ASCII].include?(text.encoding)
        converted = unlabelled ? text.dup.force_encoding("UTF-8") : text.encode("UTF-8")
        raise DDLValidationError, "#{what} is not UTF-8 text" unless converted.valid_encoding?

        converted
      end
    end
  end
end
