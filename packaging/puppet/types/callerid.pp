# A caller in a policy, such as cert=alice.
type Muster::Callerid = Pattern[/\A\w+=[[:graph:]]+\z/]
