# The certificate names that are operators, with * and ? as wildcards.
type Muster::Callers = Array[Pattern[/\A[\w.*?-]+\z/]]
