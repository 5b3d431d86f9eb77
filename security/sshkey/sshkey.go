// Package sshkey signs with the SSH keys that a site already has: callers, named
// "sshkey=USER", with their own keys, and nodes with their host keys.
//
// It takes Ed25519, ECDSA, RSA with SHA-2, security keys through ssh-agent, and
// OpenSSH certificates. Signatures are made over OpenSSH's SSHSIG structure, so
// none can serve as an SSH login, nor a login as one of them.
package sshkey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"example.org/muster/internal/pki"
	"example.org/muster/security"
)

const callerPrefix = "sshkey="

// Options configures a provider.
type Options struct {
	// Node is the identity of the node that the provider serves. On a client it
	// is empty, and User names the caller.
	Node, User string

	// PrivateKeyFile is the key to sign with. A certificate beside it, with
	// "-cert.pub" added to its name, is sent along. Without it a client signs
	// with the keys in the agent.
	PrivateKeyFile string
	// AgentSocket is where ssh-agent listens, if anywhere. The agent also signs
	// for a PrivateKeyFile that is encrypted or stands for a security key.
	AgentSocket string
	// Passphrase supplies the passphrase of PrivateKeyFile. Neither it nor the agent
	// is asked until something is signed.
	Passphrase func(prompt string) ([]byte, error)

	// At most one of the next three says which keys the other side may use. A
	// client needs one; a node falls back on ~USER/.ssh/authorized_keys.
	//
	// In AuthorizedKeys, %u stands for the signer's name. In a path without
	// it, each key is only that of the name in its comment.
	AuthorizedKeys string
	// KnownHosts is for clients.
	KnownHosts string
	// PublicKeyDir holds a NAME_pub.pem for each name.
	PublicKeyDir string

	// RevokedKeys is a KRL or a list of public keys that the other side may not use.
	// While it cannot be read, every key is refused.
	RevokedKeys string
	// SSHDConfig is for nodes. It is the host's sshd_config, whose RevokedKeys apply too,
	// and whose UsePAM decides which accounts count as locked. The file need not exist.
	SSHDConfig string

	// CallerAuthorizedKeys and CallerPublicKeyDir are for clients. They let a client
	// verify other callers, as AuthorizedKeys and PublicKeyDir do on a node.
	CallerAuthorizedKeys, CallerPublicKeyDir string

	// SendKey sends the public key with each signature. With LearnKeys the
	// receiver stores it in PublicKeyDir, once the signature verifies, and with
	// OverwriteKeys even in place of another.
	SendKey, LearnKeys, OverwriteKeys bool
	// SendKeyFile, with SendKey, is the public key to send when several keys sign. If it is
	// none of theirs, they are all sent, because a receiver learns only a key that signed.
	SendKeyFile string
	// Warn, if set, is told of learned and changed keys. Calls may be concurrent.
	Warn func(string)
}

// A keySource decides which keys prove which names.
type keySource interface {
	// accept returns nil if p is a trusted signature by name over signed.
	accept(name string, p proof, signed []byte) error
}

type provider struct {
	name    string
	isNode  bool
	sendKey bool
	// keyToSend is nil unless the options name one.
	keyToSend ssh.PublicKey
	own       *keyring
	peers     keySource
	admit     admission
	// keyDir is set if peers is a directory of keys, which may learn new ones.
	keyDir *keyDir
	// otherCallers is nil unless this is a client that knows other callers' keys.
	otherCallers keySource
	// since is zero unless the provider checks signatures that were stored after that time.
	since time.Time
}

var _ security.CallerVerifier = (*provider)(nil)

// New returns a provider.
func New(opts Options) (security.Provider, error) {
	if opts.Warn == nil {
		opts.Warn = func(string) {}
	}
	p := &provider{name: opts.Node, isNode: opts.Node != "", sendKey: opts.SendKey, admit: newAdmission(opts)}
	if !p.isNode {
		if err := pki.CheckName(opts.User); err != nil {
			return nil, fmt.Errorf("the caller's user: %w", err)
		}
		p.name = callerPrefix + opts.User
	}
	p.otherCallers = newCallerSource(opts)
	err := p.usePeerKeys(opts)
	if err != nil {
		return nil, err
	}
	if opts.SendKeyFile != "" {
		p.keyToSend, err = readPublicKey(opts.SendKeyFile)
		if err != nil {
			return nil, fmt.Errorf("send_key must be true, false or the file of a public key: %w", err)
		}
	}
	p.own, err = newKeyring(opts)
	if err != nil {
		return nil, err
	}
	return p, nil
}

// usePeerKeys chooses where the other side's keys come from.
func (p *provider) usePeerKeys(opts Options) (err error) {
	if opts.LearnKeys && opts.PublicKeyDir == "" {
		opts.Warn("learn_public_keys has no effect without a publickey_dir to store the keys in")
	}
	switch {
	case opts.PublicKeyDir != "" && (opts.KnownHosts != "" || p.isNode && opts.AuthorizedKeys != ""):
		return errors.New("publickey_dir takes the place of authorized_keys and known_hosts: set only one")
	case opts.PublicKeyDir != "":
		p.keyDir = &keyDir{
			dir: opts.PublicKeyDir, ofHosts: !p.isNode, strict: p.isNode,
			learn: opts.LearnKeys, overwrite: opts.OverwriteKeys, warn: opts.Warn,
		}
		p.peers = p.keyDir
	case !p.isNode && opts.KnownHosts != "":
		p.peers, err = newKnownHosts(opts.KnownHosts, opts.Warn)
	case !p.isNode && opts.AuthorizedKeys == "":
		return errors.New("a client needs known_hosts or publickey_dir to verify replies")
	default:
		p.peers = authorizedKeys{pattern: opts.AuthorizedKeys, ofHosts: !p.isNode, strict: p.isNode}
	}
	return err
}

func (p *provider) Scheme() string { return "sshkey" }
func (p *provider) Name() string   { return p.name }

func (p *provider) Sign(ctx context.Context, message []byte) (security.Signature, error) {
	proofs, err := p.own.sign(ctx, signedData(p.isNode, p.name, message))
	if err != nil {
		return security.Signature{}, err
	}
	return encodeProofs(proofs, p.signersToSend(proofs)), nil
}

// signersToSend returns the signers whose public keys go with a signature.
func (p *provider) signersToSend(proofs []proof) (signers []fingerprint) {
	if !p.sendKey {
		return nil
	}
	for _, proof := range proofs {
		if p.keyToSend != nil && proof.signer == fingerprintOf(p.keyToSend) {
			return []fingerprint{proof.signer}
		}
		signers = append(signers, proof.signer)
	}
	return signers
}

func (p *provider) Verify(name string, message []byte, sig security.Signature) error {
	_, err := p.signerOf(name, message, sig)
	return err
}

// VerifyKey implements [security.KeyVerifier]. Of several keys that signed, it names the first
// that is trusted.
func (p *provider) VerifyKey(name string, message []byte, sig security.Signature) (string, error) {
	signer, err := p.signerOf(name, message, sig)
	if err != nil {
		return "", err
	}
	return signer.String(), nil
}

// LearnsKeys implements [security.KeyLearner].
func (p *provider) LearnsKeys() bool { return p.keyDir != nil && p.keyDir.learn }

// Fingerprints implements [security.KeyHolder].
func (p *provider) Fingerprints() []string {
	var all []string
	for _, key := range p.own.publicKeys() {
		if text := fingerprintOf(key).String(); !slices.Contains(all, text) {
			all = append(all, text)
		}
	}
	return all
}

// signerOf verifies a signature. The key that it returns means nothing after an error.
func (p *provider) signerOf(name string, message []byte, sig security.Signature) (signer fingerprint, err error) {
	bare, isCaller := strings.CutPrefix(name, callerPrefix)
	if isCaller != p.isNode {
		return signer, fmt.Errorf("%.64q is not a name that the sshkey provider accepts here", name)
	}
	if err := pki.CheckName(bare); err != nil {
		return signer, err
	}
	proofs, err := decodeProofs(sig)
	if err != nil {
		return signer, err
	}
	for i := range proofs {
		proofs[i].admit = func(key ssh.PublicKey) error { return p.admit(bare, key) }
		proofs[i].since = p.since
	}
	signed := signedData(!p.isNode, name, message)
	if p.keyDir != nil {
		return p.keyDir.acceptOrLearn(bare, proofs, signed)
	}
	return acceptAny(p.peers, bare, proofs, signed)
}

// acceptAny returns the key of the first proof that the source accepts.
func acceptAny(source keySource, name string, proofs []proof, signed []byte) (fingerprint, error) {
	var reasons []string
	for _, p := range proofs {
		err := source.accept(name, p, signed)
		if err == nil {
			return p.signer, nil
		}
		if len(reasons) == 0 || reasons[len(reasons)-1] != err.Error() {
			reasons = append(reasons, err.Error())
		}
	}
	return fingerprint{}, errors.New(strings.Join(reasons, "; "))
}
