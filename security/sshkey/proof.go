package sshkey

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"

	"example.org/muster/internal/pki"
	"example.org/muster/security"
)

const (
	// maxProofs bounds the keys that sign one message. A client that names no
	// key cannot know which of its agent's the nodes trust, so all of them sign.
	maxProofs        = 8
	maxSignatureSize = 64 << 10
)

// A fingerprint identifies a plain key, as ssh-keygen -l does.
type fingerprint [sha256.Size]byte

func fingerprintOf(key ssh.PublicKey) fingerprint { return fingerprintOfBlob(plain(key).Marshal()) }

func fingerprintOfBlob(blob []byte) fingerprint { return sha256.Sum256(blob) }

func (f fingerprint) String() string { return "SHA256:" + base64.RawStdEncoding.EncodeToString(f[:]) }

// plain returns the key that a certificate is for, or else key itself.
func plain(key ssh.PublicKey) ssh.PublicKey {
	if cert, ok := key.(*ssh.Certificate); ok {
		return cert.Key
	}
	return key
}

// A proof is one key's signature.
type proof struct {
	signer    fingerprint
	signature *ssh.Signature
	// sent is the signer's key or certificate, if it came along.
	sent ssh.PublicKey
	// admit is given the key or the certificate once the signature has verified. It is
	// set on each proof that is to be verified.
	admit func(ssh.PublicKey) error
	// since is that of the provider that verifies the proof.
	since time.Time
}

// signedData is what keys sign: the structure of OpenSSH's PROTOCOL.sshsig.
func signedData(byNode bool, name string, message []byte) []byte {
	namespace := "muster-caller"
	if byNode {
		namespace = "muster-node"
	}
	h := sha512.New()
	h.Write([]byte(name + "\x00"))
	h.Write(message)
	return append([]byte("SSHSIG"), ssh.Marshal(struct {
		Namespace, Reserved, Hash string
		Digest                    []byte
	}{namespace, "", "sha512", h.Sum(nil)})...)
}

// A signature's Value is a series of wireProof, and its Credential has a
// wireKey for each, or is empty if all would be.
type wireProof struct {
	Signer    fingerprint
	Signature []byte
	Rest      []byte `ssh:"rest"`
}

type wireKey struct {
	Key  []byte
	Rest []byte `ssh:"rest"`
}

func encodeProofs(proofs []proof, keysToSend []fingerprint) (sig security.Signature) {
	anySent := false
	for _, p := range proofs {
		var key wireKey
		if _, isCert := p.sent.(*ssh.Certificate); isCert || slices.Contains(keysToSend, p.signer) {
			key.Key, anySent = p.sent.Marshal(), true
		}
		sig.Credential = append(sig.Credential, ssh.Marshal(key)...)
		sig.Value = append(sig.Value, ssh.Marshal(wireProof{Signer: p.signer, Signature: ssh.Marshal(p.signature)})...)
	}
	if !anySent {
		sig.Credential = nil
	}
	return sig
}

func decodeProofs(sig security.Signature) ([]proof, error) {
	malformed := errors.New("the signature is malformed")
	if len(sig.Value) == 0 || len(sig.Value)+len(sig.Credential) > maxSignatureSize {
		return nil, malformed
	}
	var proofs []proof
	values, keys := sig.Value, sig.Credential
	for len(values) > 0 {
		var value wireProof
		var key wireKey
		p := proof{signature: new(ssh.Signature)}
		if len(proofs) == maxProofs || ssh.Unmarshal(values, &value) != nil ||
			ssh.Unmarshal(value.Signature, p.signature) != nil ||
			len(keys) > 0 && ssh.Unmarshal(keys, &key) != nil {
			return nil, malformed
		}
		p.signer, values, keys = value.Signer, value.Rest, key.Rest
		if len(key.Key) > 0 {
			var err error
			p.sent, err = ssh.ParsePublicKey(key.Key)
			if err != nil || fingerprintOf(p.sent) != p.signer {
				return nil, malformed
			}
		}
		proofs = append(proofs, p)
	}
	if len(keys) > 0 {
		return nil, malformed
	}
	return proofs, nil
}

// checkStrength refuses DSA, short RSA keys and SHA-1.
func checkStrength(key ssh.PublicKey, format string) error {
	if format == ssh.KeyAlgoRSA {
		return errors.New("RSA signatures over SHA-1 are refused")
	}
	if key, ok := key.(ssh.CryptoPublicKey); ok {
		return pki.CheckKey(key.CryptoPublicKey())
	}
	return fmt.Errorf("unsupported key type %.40q", key.Type())
}

// verify checks the signature with a key or a certificate that the caller has chosen to
// trust, and then that the signer is admitted. A security key must have been touched.
func (p proof) verify(trusted ssh.PublicKey, signed []byte) error {
	key := plain(trusted)
	if err := checkStrength(key, p.signature.Format); err != nil {
		return err
	}
	if err := key.Verify(signed, p.signature); err != nil {
		return fmt.Errorf("%w (%.100s)", pki.ErrSignature, err.Error())
	}
	return p.admit(trusted)
}

// userVerified reports whether a security key took a PIN or a fingerprint.
func (p proof) userVerified() bool {
	const flagUserVerified = 0x04
	return isSecurityKey(p.signature.Format) && len(p.signature.Rest) > 0 && p.signature.Rest[0]&flagUserVerified != 0
}

// verifyCertified checks the signature with the certificate that came with it,
// whose authority the caller has chosen to trust.
func (p proof) verifyCertified(cert *ssh.Certificate, ofHost bool, principal string, signed []byte) error {
	if ofHost && cert.CertType != ssh.HostCert || !ofHost && cert.CertType != ssh.UserCert {
		return errors.New("a user's certificate and a host's cannot stand for each other")
	}
	if err := checkStrength(cert.SignatureKey, cert.Signature.Format); err != nil {
		return fmt.Errorf("the certificate's authority: %w", err)
	}
	// Any other critical option, such as force-command, refuses the certificate.
	checker := ssh.CertChecker{Clock: func() time.Time { return p.timeToCheck(cert) }}
	if p.userVerified() {
		checker.SupportedCriticalOptions = []string{"verify-required"}
	}
	if err := checker.CheckCert(principal, cert); err != nil {
		return fmt.Errorf("%.300s", err.Error())
	}
	return p.verify(cert, signed)
}
