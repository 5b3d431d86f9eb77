# Settings by key.
type Muster::Settings = Hash[Muster::Name, Muster::Value]
