package trust

import (
	"errors"

	"example.org/muster/security"
)

// Callers returns the verifier that a client uses for callers' signatures, such as
// the one on a stored job. own is the client's provider.
func Callers(own security.Provider) (security.Verifier, error) {
	p, ok := own.(security.CallerVerifier)
	if !ok {
		return nil, errors.New("callers cannot be verified under " + own.Scheme())
	}
	return p.Callers(), nil
}
