package sshkey

import (
	"fmt"

	"golang.org/x/crypto/ssh"

	"example.org/muster/security"
)

// Callers implements [security.CallerVerifier]. It verifies the client by its own
// keys, and other callers by Options.CallerPublicKeyDir or CallerAuthorizedKeys.
func (p *provider) Callers() security.Verifier {
	// The accounts and revoked host keys of this machine say nothing about other callers.
	admitAll := func(string, ssh.PublicKey) error { return nil }
	return &provider{isNode: true, peers: knownCallers{self: p, others: p.otherCallers}, admit: admitAll}
}

// newCallerSource returns nil if the options name no keys of other callers.
func newCallerSource(opts Options) keySource {
	switch {
	case opts.CallerPublicKeyDir != "":
		return &keyDir{dir: opts.CallerPublicKeyDir}
	case opts.CallerAuthorizedKeys != "":
		return authorizedKeys{pattern: opts.CallerAuthorizedKeys}
	}
	return nil
}

type knownCallers struct {
	self   *provider
	others keySource
}

func (k knownCallers) accept(name string, p proof, signed []byte) error {
	if callerPrefix+name == k.self.name {
		for _, key := range k.self.own.publicKeys() {
			if fingerprintOf(key) == p.signer {
				return p.verify(plain(key), signed)
			}
		}
	}
	if k.others == nil {
		return fmt.Errorf(
			"the key %s of %s is not known here; plugin.sshkey.server.authorized_keys can name callers' keys",
			p.signer, name,
		)
	}
	return k.others.accept(name, p, signed)
}
