metadata :name => "neighbour", :description => "Leaves things in the process", :author => "Muster", :license => "Apache-2.0",
         :version => "1.0", :url => "https://example.org", :timeout => 60
