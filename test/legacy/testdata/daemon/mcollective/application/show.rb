# mco show AGENT ACTION [INPUTS] prints each reply with its Ruby types. INPUTS is a Ruby hash.
class MCollective::Application::Show < MCollective::Application
  def main
    agent, action, inputs = ARGV
    client = rpcclient(agent)
    client.progress = false
    client.send(action, eval(inputs || "{}")).each do |reply|
      puts "#{reply[:sender]} #{reply[:statuscode]} #{reply[:data].inspect}"
    end
  end
end
