# A setting's value. The items of an array are joined with commas.
type Muster::Value = Variant[Muster::Line, Numeric, Boolean, Sensitive[String], Array[Variant[Muster::Line, Numeric]]]
