# A field of a policy's rule. It is not blank, and has no line break or tab.
type Muster::Field = Pattern[/\A *[^[:cntrl:][:space:]#][^[:cntrl:]]*\z/]
