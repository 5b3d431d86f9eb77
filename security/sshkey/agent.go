package sshkey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

var errNotInAgent = errors.New("no usable key")

func isSecurityKey(keyType string) bool { return strings.HasPrefix(keyType, "sk-") }

// signInAgent signs with the agent's copy of only, or if that is nil with the
// keys that agentKeys picks.
func (k *keyring) signInAgent(ctx context.Context, only ssh.PublicKey, data []byte) ([]proof, error) {
	if k.socket == "" {
		return nil, fmt.Errorf(
			"%w: SSH_AUTH_SOCK is not set; start ssh-agent, or set plugin.sshkey.client.private_key", errNotInAgent,
		)
	}
	conn, err := dialAgent(ctx, k.socket)
	if err != nil {
		return nil, fmt.Errorf("%w: cannot reach ssh-agent: %w", errNotInAgent, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	client := agent.NewClient(conn)
	listed, err := client.List()
	if err != nil {
		return nil, fmt.Errorf("ssh-agent: %w", cmp.Or(ctx.Err(), err))
	}
	keys := agentKeys(listed, only)
	if len(keys) == 0 {
		return nil, fmt.Errorf("%w in ssh-agent; add one with ssh-add", errNotInAgent)
	}
	var proofs []proof
	for _, key := range keys {
		var flags agent.SignatureFlags
		if plain(key).Type() == ssh.KeyAlgoRSA {
			flags = agent.SignatureFlagRsaSha512
		}
		// An agent may decline some keys, such as those bound to a destination.
		var signature *ssh.Signature
		signature, err = client.SignWithFlags(key, data, flags)
		if err == nil {
			proofs = append(proofs, proof{signer: fingerprintOf(key), signature: signature, sent: key})
		}
	}
	if len(proofs) == 0 || ctx.Err() != nil {
		return nil, fmt.Errorf("ssh-agent did not sign: %w", cmp.Or(ctx.Err(), err))
	}
	return proofs, nil
}

// agentKeys picks the keys to sign with, each once, and with its certificate if it has
// one. Each security key needs a touch, so one is used only if it was asked for, or if
// it is the first key of an agent that has no other kind.
func agentKeys(listed []*agent.Key, only ssh.PublicKey) []ssh.PublicKey {
	var keys []ssh.PublicKey
	for _, l := range listed {
		key, err := ssh.ParsePublicKey(l.Blob)
		if err != nil || checkStrength(plain(key), "") != nil ||
			only != nil && fingerprintOf(key) != fingerprintOf(only) {
			continue
		}
		i := slices.IndexFunc(keys, func(have ssh.PublicKey) bool { return fingerprintOf(have) == fingerprintOf(key) })
		if _, isCert := key.(*ssh.Certificate); i < 0 {
			keys = append(keys, key)
		} else if isCert {
			keys[i] = key
		}
	}
	touchless := slices.DeleteFunc(slices.Clone(keys), func(key ssh.PublicKey) bool { return isSecurityKey(key.Type()) })
	if len(touchless) == 0 {
		return keys[:min(len(keys), 1)]
	}
	return touchless[:min(len(touchless), maxProofs)]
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
