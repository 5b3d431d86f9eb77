require "mcollective/util/greeting"

class MCollective::Application::Greet < MCollective::Application
  description "Greets the nodes"
  usage "mco greet --word WORD NAME"

  option :word, :arguments => ["-w", "--word WORD"], :description => "What to say", :required => true,
                :validate => proc { |word| word =~ /\A\w+\z/ ? true : "it must be one word" }
  option :times, :arguments => "--times N", :description => "How often", :type => Integer, :default => 1
  option :tag, :arguments => ["--tag TAG"], :description => "Repeatable", :type => :array
  option :loud, :arguments => ["--[no-]loud"], :description => "Shout", :type => :bool
  option :reason, :arguments => ["--reason WHY"], :description => "The application's own flag"

  def post_option_parser(configuration)
    configuration[:name] = ARGV.shift
  end

  def validate_configuration(configuration)
    raise "name somebody" unless configuration[:name]
  end

  def main
    puts MCollective::Util::Greeting.text(configuration)
    client = rpcclient("rpcutil")
    printrpc client.get_fact(:fact => "hostname")
    printrpcstats :summarize => true
    halt client.stats
  end
end
