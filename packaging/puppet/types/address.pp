# HOST, HOST:PORT, [IPV6] or [IPV6]:PORT.
type Muster::Address = Pattern[/\A(\w[\w.-]*|\[[\h:.]+\])(:\d{1,5})?\z/]
