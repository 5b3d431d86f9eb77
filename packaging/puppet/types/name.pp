# The name of a host, a collective, an agent, a login or a key.
type Muster::Name = Pattern[/\A\w[\w.-]*\z/]
