metadata :name => "shell", :description => "The client's side of the standard agent", :author => "Muster", :license => "Apache-2.0",
         :version => "1.0", :url => "https://example.org", :timeout => 60

action("run", :description => "Runs a command") {}
action("start", :description => "Starts a command") {}
action("list", :description => "Lists the started commands") {}
