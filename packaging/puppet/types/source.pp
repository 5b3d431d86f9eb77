# A file on Puppet's file server, or on the host itself.
type Muster::Source = Pattern[/\A(puppet:\/\/|file:\/\/)?\/[^[:cntrl:]]+\z/]
