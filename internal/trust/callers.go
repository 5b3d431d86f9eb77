package trust

import (
	"errors"

	"example.org/muster/internal/config"
	"example.org/muster/security"
)

// Callers returns what a client verifies callers' signatures with, as on a
// stored job. own is the client's provider. It knows other callers than the
// client itself where the configuration has the settings that a node knows them by.
func Callers(cfg *config.Config, own security.Provider) (security.Verifier, error) {
	switch p := own.(type) {
	case interface{ Callers() security.Verifier }:
		return p.Callers(), nil
	case interface {
		Callers(authorizedKeys, publicKeyDir string) security.Verifier
	}:
		return p.Callers(config.SSHKeyServer.AuthorizedKeys().Get(cfg), config.SSHKeyServer.PublicKeyDir().Get(cfg)), nil
	}
	return nil, errors.New("callers cannot be verified under " + own.Scheme())
}
