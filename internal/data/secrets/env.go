package secrets

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// An envStore offers some of the process's environment variables.
type envStore struct {
	allowed []string
	place   string
	getenv  func(string) string
}

func openEnvironment(p *profile) envStore {
	s := envStore{allowed: p.keys.Allow().Get(p.cfg), place: p.keys.Allow().Name(), getenv: p.getenv}
	if len(s.allowed) == 0 {
		p.missing("variable names", s.place)
	}
	return s
}

func (s envStore) get(_ context.Context, name string) ([]byte, error) {
	if !slices.Contains(s.allowed, name) {
		return nil, fmt.Errorf("%s is not listed in %s", name, s.place)
	}
	value := s.getenv(name)
	if value == "" {
		return nil, fmt.Errorf("$%s is not set", name)
	}
	return []byte(value), nil
}

func (s envStore) check(context.Context) (string, error) {
	unset := slices.DeleteFunc(slices.Clone(s.allowed), func(name string) bool { return s.getenv(name) != "" })
	if len(unset) > 0 {
		return "", fmt.Errorf("not set in this process: %s", strings.Join(unset, ", "))
	}
	return "found " + strings.Join(s.allowed, ", "), nil
}
