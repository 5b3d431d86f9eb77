# A login to a broker. The password may be a bcrypt hash.
type Muster::Login = Struct[{
    'kind'     => Enum['node', 'caller', 'shared'],
    'password' => Muster::Secret,
}]
