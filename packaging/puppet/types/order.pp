# The order of a setting or a rule. Text is read as a decimal number.
type Muster::Order = Variant[Integer[0, 999], Pattern[/\A\d{1,3}\z/]]
