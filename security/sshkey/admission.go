package sshkey

import (
	"fmt"

	"golang.org/x/crypto/ssh"
)

// An admission refuses a signer whose signature is good, but whose key is revoked or whose
// account may not log in. It runs only after a signature has verified, so a sender
// without a key learns nothing about the host's accounts.
type admission func(name string, key ssh.PublicKey) error

func newAdmission(opts Options) admission {
	var own []revokedKeys
	if opts.RevokedKeys != "" {
		own = append(own, revokedKeysIn(opts.RevokedKeys))
	}
	if opts.Node == "" {
		for i := range own {
			own[i] = own[i].cached()
		}
		return func(_ string, key ssh.PublicKey) error { return checkRevoked(own, key) }
	}
	return func(name string, key ssh.PublicKey) error {
		sshd, err := readSSHDConfig(opts.SSHDConfig)
		if err != nil {
			return fmt.Errorf("every key is refused until sshd's settings can be read, "+
				"or plugin.sshkey.server.sshd_config is none: %w", err)
		}
		var lists []revokedKeys
		for _, path := range sshd.revokedKeys {
			lists = append(lists, revokedKeysIn(path))
		}
		if err := checkRevoked(append(lists, own...), key); err != nil {
			return err
		}
		return checkAccount(name, sshd.usePAM == "yes")
	}
}

func checkRevoked(lists []revokedKeys, key ssh.PublicKey) error {
	for _, list := range lists {
		if err := list.check(key); err != nil {
			return err
		}
	}
	return nil
}
