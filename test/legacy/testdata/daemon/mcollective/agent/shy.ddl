metadata :name => "shy", :description => "Declines, and logs why", :author => "Muster", :license => "Apache-2.0",
         :version => "1.0", :url => "https://example.org", :timeout => 60
