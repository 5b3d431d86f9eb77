# The first field of a policy's rule.
type Muster::Decision = Pattern[/\A(deny|allow( with (reason|\d+ of [\w.-]+( and reason)?))?)\z/]
