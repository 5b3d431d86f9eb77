package dirowner

// Of returns nil, because a new file inherits its directory's permissions on Windows.
func Of(...string) *Owner { return nil }

// Do runs work.
func (*Owner) Do(work func() error) error { return work() }
