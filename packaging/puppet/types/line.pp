# Text with no line break, tab or other control character.
type Muster::Line = Pattern[/\A[^[:cntrl:]]*\z/]
