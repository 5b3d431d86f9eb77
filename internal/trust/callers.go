package trust

import (
	"errors"

	"example.org/muster/internal/config"
	"example.org/muster/security"
)

// Callers returns what a client verifies callers' signatures with, as on a
// stored job. own is the client's provider.
func Callers(_ *config.Config, own security.Provider) (security.Verifier, error) {
	return nil, errors.New("callers cannot be verified under " + own.Scheme())
}
