# A policy's rule, as Choria's module writes it in Hiera.
type Muster::Policy = Struct[{
    'action'            => Muster::Decision,
    'callers'           => Muster::Field,
    'actions'           => Muster::Field,
    Optional['facts']   => Optional[Muster::Field],
    Optional['classes'] => Optional[Muster::Field],
}]
