# The least severe messages that a daemon logs.
type Muster::Loglevel = Enum['debug', 'info', 'warn', 'error', 'fatal']
