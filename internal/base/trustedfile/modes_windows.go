package trustedfile

const nonblocking = 0

// CheckStrict accepts every file, because Windows has no modes. See [CheckOwners].
func (*File) CheckStrict(*User) error { return nil }

// CheckNotPublic accepts every file, because Windows has no modes.
func (*File) CheckNotPublic() error { return nil }
