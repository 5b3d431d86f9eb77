package sshkey

import (
	"errors"
	"fmt"

	"golang.org/x/crypto/ssh"
)

// An admission refuses a signer whose signature is good, but whose key is revoked or whose
// account may not log in. It runs only after a signature has verified, so a sender
// without a key learns nothing about the host's accounts.
type admission func(name string, key ssh.PublicKey) error

func newAdmission(opts Options) admission {
	if opts.Node == "" {
		var own []revokedKeys
		if opts.RevokedKeys != "" {
			own = append(own, revokedKeysIn(opts.RevokedKeys).cached())
		}
		return func(_ string, key ssh.PublicKey) error { return checkRevoked(own, key) }
	}
	return func(name string, key ssh.PublicKey) error {
		sshd, lists, err := revocationsOfNode(opts)
		if err != nil {
			return err
		}
		if err := checkRevoked(lists, key); err != nil {
			return err
		}
		return checkAccount(name, sshd.usePAM == "yes")
	}
}

// revocationsOfNode reads sshd's settings, and returns them with every list that applies to callers.
func revocationsOfNode(opts Options) (sshd sshdSettings, lists []revokedKeys, err error) {
	sshd, err = readSSHDConfig(opts.SSHDConfig)
	if err != nil {
		return sshd, nil, fmt.Errorf("every key is refused until sshd's settings can be read, "+
			"or plugin.sshkey.server.sshd_config is none: %w", err)
	}
	for _, path := range sshd.revokedKeys {
		lists = append(lists, revokedKeysIn(path))
	}
	if opts.RevokedKeys != "" {
		lists = append(lists, revokedKeysIn(opts.RevokedKeys))
	}
	return sshd, lists, nil
}

// CheckRevokedKeys returns an error if a node would refuse every key, because it cannot read
// Options.SSHDConfig or a file of revoked keys.
func CheckRevokedKeys(opts Options) error {
	_, lists, err := revocationsOfNode(opts)
	for _, list := range lists {
		_, readErr := list.load()
		err = errors.Join(err, readErr)
	}
	return err
}

func checkRevoked(lists []revokedKeys, key ssh.PublicKey) error {
	for _, list := range lists {
		if err := list.check(key); err != nil {
			return err
		}
	}
	return nil
}
