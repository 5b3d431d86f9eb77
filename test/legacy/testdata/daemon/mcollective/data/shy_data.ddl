metadata :name => "shy", :description => "Needs an agent that declines", :author => "Muster", :license => "Apache-2.0",
         :version => "1.0", :url => "https://example.org", :timeout => 60

dataquery(:description => "Nothing") { output :n, :description => "Nothing", :display_as => "N" }
