package sshkey

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"example.org/muster/internal/base/textfile"
)

// A keyring signs with a key file, or through the agent.
type keyring struct {
	path, socket string
	passphrase   func(prompt string) ([]byte, error)
	file         *textfile.Watched[*keyFile]
}

type keyFile struct {
	text []byte
	// public is nil for an encrypted key in a format that hides it.
	public ssh.PublicKey
	cert   ssh.PublicKey

	mu     sync.Mutex
	signer ssh.Signer // Nil while the key is encrypted, or only the agent can use it.
	locked bool
}

func newKeyring(opts Options) (*keyring, error) {
	k := &keyring{path: opts.PrivateKeyFile, socket: opts.AgentSocket, passphrase: opts.Passphrase}
	if k.path == "" {
		if opts.Node != "" {
			return nil, errors.New("a node needs a host key to sign with")
		}
		return k, nil
	}
	k.file = textfile.Watch(func() (*keyFile, error) { return readKeyFile(k.path) }, k.path, certPath(k.path))
	f, err := k.file.Get()
	if err == nil && opts.Node != "" && f.signer == nil {
		err = fmt.Errorf("%s: a node's key must be a private key with no passphrase", k.path)
	}
	return k, err
}

func certPath(keyPath string) string { return strings.TrimSuffix(keyPath, ".pub") + "-cert.pub" }

func readKeyFile(path string) (f *keyFile, err error) {
	f = &keyFile{}
	if f.text, err = textfile.Read(path); err != nil {
		return nil, err
	}
	f.signer, err = ssh.ParsePrivateKey(f.text)
	missing, locked := errors.AsType[*ssh.PassphraseMissingError](err)
	switch f.locked = locked; {
	case err == nil:
		f.public = f.signer.PublicKey()
	case locked && missing.PublicKey != nil:
		f.public = missing.PublicKey
	default:
		// As for ssh -i, a public key picks one of the agent's.
		f.public, _ = readPublicKey(strings.TrimSuffix(path, ".pub") + ".pub")
		if f.public == nil && !locked {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	if f.public != nil {
		if err := checkStrength(plain(f.public), ""); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	if f.cert, err = readPublicKey(certPath(path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return f, nil
}

func readPublicKey(path string) (ssh.PublicKey, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	key, _, _, _, err := ssh.ParseAuthorizedKey(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

func (k *keyring) sign(ctx context.Context, data []byte) ([]proof, error) {
	if k.file == nil {
		return k.signInAgent(ctx, nil, data)
	}
	f, err := k.file.Get()
	if err != nil {
		return nil, err
	}
	proofs, err := k.signForFile(ctx, f, data)
	if err == nil && f.cert != nil && fingerprintOf(f.cert) == proofs[0].signer {
		proofs[0].sent = f.cert
	}
	return proofs, err
}

func (k *keyring) signForFile(ctx context.Context, f *keyFile, data []byte) ([]proof, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.signer == nil && f.public != nil {
		proofs, err := k.signInAgent(ctx, f.public, data)
		if !errors.Is(err, errNotInAgent) {
			return proofs, err
		}
		if !f.locked || isSecurityKey(f.public.Type()) {
			return nil, fmt.Errorf("%s is a public key, a security key or a damaged one, so only ssh-agent could sign for it: %w", k.path, err)
		}
	}
	if f.signer == nil {
		if err := k.unlock(f); err != nil {
			return nil, fmt.Errorf("%s: %w", k.path, err)
		}
	}
	public := f.signer.PublicKey()
	signer, ok := f.signer.(ssh.AlgorithmSigner)
	if !ok {
		return nil, fmt.Errorf("%s: unsupported key type %s", k.path, public.Type())
	}
	algorithm := public.Type()
	if algorithm == ssh.KeyAlgoRSA {
		algorithm = ssh.KeyAlgoRSASHA512
	}
	signature, err := signer.SignWithAlgorithm(rand.Reader, data, algorithm)
	return []proof{{fingerprintOf(public), signature, public}}, err
}

func (k *keyring) unlock(f *keyFile) error {
	if k.passphrase == nil {
		return errors.New("the key has a passphrase: add it to ssh-agent, or set MCOLLECTIVE_SSH_KEY_PASSPHRASE")
	}
	passphrase, err := k.passphrase("Passphrase for " + k.path + ": ")
	if err != nil {
		return err
	}
	signer, err := ssh.ParsePrivateKeyWithPassphrase(f.text, passphrase)
	if err == nil {
		f.signer = signer
	}
	return err
}

var errNotInAgent = errors.New("no usable key")

func isSecurityKey(keyType string) bool { return strings.HasPrefix(keyType, "sk-") }

// signInAgent signs with the agent's copy of only, or if that is nil with the
// keys that agentKeys picks.
func (k *keyring) signInAgent(ctx context.Context, only ssh.PublicKey, data []byte) ([]proof, error) {
	if k.socket == "" {
		return nil, fmt.Errorf("%w: SSH_AUTH_SOCK is not set; start ssh-agent, or set plugin.sshkey.client.private_key", errNotInAgent)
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
		if signature, err = client.SignWithFlags(key, data, flags); err == nil {
			proofs = append(proofs, proof{fingerprintOf(key), signature, key})
		}
	}
	if len(proofs) == 0 || ctx.Err() != nil {
		return nil, fmt.Errorf("ssh-agent did not sign: %w", cmp.Or(ctx.Err(), err))
	}
	return proofs, nil
}

// agentKeys picks the keys to sign with, each once, and with its certificate if
// it has one. Security keys want a touch each, so one is used only if it was
// asked for, or is the first of an agent that has nothing else.
func agentKeys(listed []*agent.Key, only ssh.PublicKey) []ssh.PublicKey {
	var keys []ssh.PublicKey
	for _, l := range listed {
		key, err := ssh.ParsePublicKey(l.Blob)
		if err != nil || checkStrength(plain(key), "") != nil || only != nil && fingerprintOf(key) != fingerprintOf(only) {
			continue
		}
		i := slices.IndexFunc(keys, func(have ssh.PublicKey) bool { return fingerprintOf(have) == fingerprintOf(key) })
		if _, isCert := key.(*ssh.Certificate); i < 0 {
			keys = append(keys, key)
		} else if isCert {
			keys[i] = key
		}
	}
	untouched := slices.DeleteFunc(slices.Clone(keys), func(key ssh.PublicKey) bool { return isSecurityKey(key.Type()) })
	if len(untouched) == 0 {
		return keys[:min(len(keys), 1)]
	}
	return untouched[:min(len(untouched), maxProofs)]
}
