package x509

import (
	"example.org/muster/internal/pki"
	"example.org/muster/security"
)

// VerifyKey implements [security.KeyVerifier].
func (p *provider) VerifyKey(name string, message []byte, sig security.Signature) (string, error) {
	holder, err := p.signer(name, message, sig, p.holder)
	if err != nil {
		return "", err
	}
	return holder.Fingerprint(), nil
}

// VerifyKey implements [security.KeyVerifier].
func (v pastVerifier) VerifyKey(name string, message []byte, sig security.Signature) (string, error) {
	holder, err := v.present.signer(name, message, sig, v.holder)
	if err != nil {
		return "", err
	}
	return holder.Fingerprint(), nil
}

// VerifyKey implements [security.KeyVerifier].
func (p selfVerifier) VerifyKey(name string, message []byte, sig security.Signature) (string, error) {
	if err := p.Verify(name, message, sig); err != nil {
		return "", err
	}
	return pki.Fingerprint(p.own.Pair().Key.Public()), nil
}

// VerifyKey implements [security.KeyVerifier].
func (p *sslProvider) VerifyKey(name string, message []byte, sig security.Signature) (string, error) {
	key, err := p.peerKey(name)
	if err != nil {
		return "", err
	}
	if err := pki.Verify(key, withSignerName(name, message), sig.Value); err != nil {
		return "", err
	}
	return pki.Fingerprint(key), nil
}

// Fingerprints implements [security.KeyHolder].
func (p *provider) Fingerprints() []string {
	return []string{pki.Fingerprint(p.own.Pair().Key.Public())}
}

// Fingerprints implements [security.KeyHolder].
func (p *sslProvider) Fingerprints() []string {
	key, err := p.key.Get()
	if err != nil {
		return nil
	}
	return []string{pki.Fingerprint(key.Public())}
}
