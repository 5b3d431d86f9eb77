module MCollective
  module Agent
    class Deploy < RPC::Agent
      activate_when { Facts["role"] == "web" }

      action "plan" do
        puts "What an agent prints is not its reply."
        reply[:plan] = "#{request[:app]} x#{request[:count] * 2} #{request[:share].inspect} on #{Facts["role"]} in #{config.pluginconf["deploy.zone"]}"
        run("echo hello", :stdout => :echoed, :chomp => true)
      end

      action("refuse") { reply.fail! "not today, #{request.caller[/\w+/]}" }
      action("script") { implemented_by "heard.sh" }
    end
  end
end
