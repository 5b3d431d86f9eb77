# A TCP port, as a number or as text.
type Muster::Port = Variant[Integer[1, 65535], Pattern[/\A[1-9]\d{0,4}\z/]]
