# An absolute path.
type Muster::Path = Pattern[/\A\/[^[:cntrl:]]*\z/]
