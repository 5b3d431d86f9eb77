package sshkey

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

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
	f.text, err = textfile.Read(path)
	if err != nil {
		return nil, err
	}
	f.signer, err = ssh.ParsePrivateKey(f.text)
	missing, locked := errors.AsType[*ssh.PassphraseMissingError](err)
	f.locked = locked
	switch {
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
	f.cert, err = readPublicKey(certPath(path))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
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
			return nil, fmt.Errorf(
				"%s is a public key, a security key or a damaged one, so only ssh-agent could sign for it: %w",
				k.path, err,
			)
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
	return []proof{{signer: fingerprintOf(public), signature: signature, sent: public}}, err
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
