package sshkey

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"example.org/muster/security"
)

// Callers returns a verifier of callers for a client: of itself by its own
// keys, and of the others as on a node with these settings, if either is given.
func (p *provider) Callers(authorized, publicKeyDir string) security.Verifier {
	known := knownCallers{self: p}
	if publicKeyDir != "" {
		known.others = &keyDir{dir: publicKeyDir}
	} else if authorized != "" {
		known.others = authorizedKeys{pattern: authorized}
	}
	return &provider{isNode: true, peers: known}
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
		return fmt.Errorf("the key %s of %s is not known here; plugin.sshkey.server.authorized_keys can name callers' keys", p.signer, name)
	}
	return k.others.accept(name, p, signed)
}

// publicKeys returns those of the keyring's keys that can be had without a prompt.
func (k *keyring) publicKeys() (keys []ssh.PublicKey) {
	if k.file != nil {
		if f, err := k.file.Get(); err == nil && f.public != nil {
			return []ssh.PublicKey{f.public}
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	conn, err := dialAgent(ctx, k.socket)
	if err != nil {
		return nil
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	listed, _ := agent.NewClient(conn).List() // With no keys, the caller reports an unknown one.
	return agentKeys(listed, nil)
}
