package enrol

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"

	"golang.org/x/crypto/ssh"

	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/protocol"
)

const tokenPrefix = "muster1."

// A Token holds everything that a new node needs to join. It is made on an administrator's machine,
// so a broker cannot change which CAs the node will trust.
type Token struct {
	Secret string
	// Bootstrap is the digest of the [Bootstrap] that the broker must send.
	Bootstrap protocol.Digest
	// CA is the node CA's public key. The node sends the secret only to a broker whose certificate
	// this key signed.
	CA      crypto.PublicKey
	Brokers []string
}

// A wireToken is a token's encoded form. It uses SSH's compact binary encoding, which keeps the
// text to about two lines of a terminal.
type wireToken struct {
	Secret    string
	Bootstrap protocol.Digest
	CA        []byte
	Brokers   []string
	// Check is a checksum. It distinguishes a mistyped token from an untrusted broker.
	Check uint32
}

func (w wireToken) sum() uint32 {
	w.Check = 0
	return crc32.ChecksumIEEE(ssh.Marshal(w))
}

// Encode returns the token as the text that users copy.
func (t Token) Encode() (string, error) {
	ca, err := x509.MarshalPKIXPublicKey(t.CA)
	if err != nil {
		return "", err
	}
	w := wireToken{Secret: t.Secret, Bootstrap: t.Bootstrap, CA: ca, Brokers: t.Brokers}
	w.Check = w.sum()
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(ssh.Marshal(w)), nil
}

// ParseToken reads a token. It ignores white space, so a token that was wrapped over lines still
// works. Its errors never quote the token.
func ParseToken(text string) (t Token, err error) {
	text = strings.Join(strings.Fields(text), "")
	body, ok := strings.CutPrefix(text, tokenPrefix)
	switch {
	case !ok && strings.HasPrefix(text, "muster"):
		return t, errors.New("the token is from a newer version of Muster; upgrade mcod")
	case !ok:
		return t, errors.New("that is not a join token; an administrator makes one with `mco token create`")
	}
	var w wireToken
	raw, err := base64.RawURLEncoding.DecodeString(body)
	if err != nil || ssh.Unmarshal(raw, &w) != nil || w.Check != w.sum() || len(w.Brokers) == 0 {
		return t, errors.New("the token is cut short or mistyped")
	}
	t = Token{Secret: w.Secret, Bootstrap: w.Bootstrap}
	t.Brokers, err = brokerAddresses(w.Brokers)
	if err != nil {
		return Token{}, err
	}
	t.CA, err = x509.ParsePKIXPublicKey(w.CA)
	return t, err
}

// newToken returns a token with a new secret, and the encoded bootstrap data whose digest the token
// holds.
func newToken(b Bootstrap, brokers []string) (t Token, encoded []byte, err error) {
	b.Version = bootstrapVersion
	encoded, err = json.Marshal(b)
	if err != nil {
		return t, nil, err
	}
	if len(encoded) > protocol.MaxBootstrap {
		return t, nil, fmt.Errorf("the CAs and policies for new nodes come to more than %d KiB", protocol.MaxBootstrap>>10)
	}
	t = Token{Secret: rand.Text(), Bootstrap: protocol.Sum(encoded)}
	if _, err := t.open(encoded); err != nil {
		return t, nil, err
	}
	if len(brokers) == 0 {
		return t, nil, errors.New("no broker is configured: set plugin.nats.pool.1.host")
	}
	cas, err := pki.ParseCertificates([]byte(b.NodeCA))
	if err != nil {
		return t, nil, err
	}
	t.CA = cas[0].PublicKey
	t.Brokers, err = brokerAddresses(brokers)
	return t, encoded, err
}

// open checks the encoded bootstrap data against t's digest, and decodes it. It refuses policy and
// collective names that are not safe to write.
func (t Token) open(encoded []byte) (b Bootstrap, err error) {
	if protocol.Sum(encoded) != t.Bootstrap {
		return b, errors.New("the broker handed over CAs or policies other than those that the token was made with")
	}
	if err := json.Unmarshal(encoded, &b); err != nil {
		return b, err
	}
	if b.Version > bootstrapVersion {
		return b, errors.New("the token is from a newer version of Muster; upgrade mcod")
	}
	for name := range b.Policies {
		err = errors.Join(err, pki.CheckName(name))
	}
	for _, name := range b.Collectives {
		err = errors.Join(err, pki.CheckName(name))
	}
	return b, err
}
