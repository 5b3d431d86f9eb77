metadata :name => "probe", :description => "Reports what it finds in its process", :author => "Muster", :license => "Apache-2.0",
         :version => "1.0", :url => "https://example.org", :timeout => 60

action("look", :description => "Lists what other plugins have left") {}
action("types", :description => "Returns its inputs, and values that JSON lacks") {}
action("mark", :description => "Writes a file beside the configuration") {}
