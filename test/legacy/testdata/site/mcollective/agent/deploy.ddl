metadata :name => "deploy", :description => "A site's own agent", :author => "Muster", :license => "Apache-2.0",
         :version => "1.0", :url => "https://example.org", :timeout => 60

action "plan", :description => "Uses what MCollective offers an agent" do
  display :always
  input :app, :prompt => "App", :description => "Its name", :type => :string, :validation => '^[a-zé]+$', :maxlength => 20, :optional => false
  input :count, :prompt => "Count", :description => "How many", :type => :integer, :optional => false
  input :share, :prompt => "Share", :description => "Of the traffic", :type => :float, :optional => true
  output :plan, :description => "The plan", :display_as => "Plan"
  output :echoed, :description => "A command's output", :display_as => "Echoed"
  summarize { aggregate summary(:plan) }
end

action "refuse", :description => "Fails" do
end

action "script", :description => "Runs a program" do
  input :word, :prompt => "Word", :description => "Any", :type => :string, :validation => :shellsafe, :maxlength => 0, :optional => false
  output :heard, :description => "The request", :display_as => "Heard"
end
