# A password, a key or a token.
type Muster::Secret = Sensitive[String[1]]
