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
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/protocol"
)

const tokenPrefix = "muster1."

// A Token is all that a new node needs. It is made on an administrator's
// machine, so that a broker cannot change whom the node will obey.
type Token struct {
	Secret string
	// Bundle is the digest of the [Bundle] that the broker must hand over.
	Bundle protocol.Digest
	// CA is the node CA's public key, which must have signed the broker's
	// certificate before the secret is sent.
	CA      crypto.PublicKey
	Brokers []string
}

// wireToken is packed as SSH packs its messages, which keeps a token to two
// lines of a terminal.
type wireToken struct {
	Secret  string
	Bundle  protocol.Digest
	CA      []byte
	Brokers []string
	// Check tells a mistyped token from a broker that is not to be trusted.
	Check uint32
}

func (w wireToken) sum() uint32 {
	w.Check = 0
	return crc32.ChecksumIEEE(ssh.Marshal(w))
}

// Encode returns the text that users pass on.
func (t Token) Encode() (string, error) {
	ca, err := x509.MarshalPKIXPublicKey(t.CA)
	if err != nil {
		return "", err
	}
	w := wireToken{Secret: t.Secret, Bundle: t.Bundle, CA: ca, Brokers: t.Brokers}
	w.Check = w.sum()
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(ssh.Marshal(w)), nil
}

// ParseToken reads a token, even one that was wrapped in passing. Its errors do
// not quote it.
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
	t = Token{Secret: w.Secret, Bundle: w.Bundle}
	if t.Brokers, err = brokerAddresses(w.Brokers); err != nil {
		return Token{}, err
	}
	t.CA, err = x509.ParsePKIXPublicKey(w.CA)
	return t, err
}

func brokerAddresses(texts []string) (addresses []string, err error) {
	addresses = make([]string, len(texts))
	for i, text := range texts {
		if addresses[i], err = BrokerAddress(text); err != nil {
			return nil, err
		}
	}
	return addresses, nil
}

const bundleVersion = 1

// A Bundle is what a node starts out trusting.
type Bundle struct {
	Version int `json:"version"`
	// NodeCA and CallerCA are PEM.
	NodeCA      string   `json:"node_ca"`
	CallerCA    string   `json:"caller_ca"`
	Collectives []string `json:"collectives,omitempty"`
	// Policies has the text of each file for policies/.
	Policies map[string]string `json:"policies,omitempty"`
}

// newToken returns a token with a new secret, and the encoded bundle that it pins.
func newToken(b Bundle, brokers []string) (t Token, bundle []byte, err error) {
	b.Version = bundleVersion
	if bundle, err = json.Marshal(b); err != nil {
		return t, nil, err
	}
	if len(bundle) > protocol.MaxBundle {
		return t, nil, fmt.Errorf("the CAs and policies for new nodes come to more than %d KiB", protocol.MaxBundle>>10)
	}
	t = Token{Secret: rand.Text(), Bundle: protocol.Sum(bundle)}
	if _, err := t.open(bundle); err != nil {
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
	return t, bundle, err
}

// open returns the bundle that t pins, whose names are all safe to write.
func (t Token) open(bundle []byte) (b Bundle, err error) {
	if protocol.Sum(bundle) != t.Bundle {
		return b, errors.New("the broker handed over CAs or policies other than those that the token was made with")
	}
	if err := json.Unmarshal(bundle, &b); err != nil {
		return b, err
	}
	if b.Version > bundleVersion {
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

// readPolicies returns the policy files of dir and their groups, for a bundle.
// If there is no such directory and operator is given, it returns a policy that
// allows just that operator.
func readPolicies(dir, operator string) (map[string]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) && operator != "" {
		return map[string]string{defaultPolicy: string(firstPolicy(operator))}, nil
	} else if err != nil {
		return nil, err
	}
	policies := map[string]string{}
	for _, e := range entries {
		if name := e.Name(); name == "groups" || filepath.Ext(name) == ".policy" && name[0] != '.' {
			text, err := textfile.Read(filepath.Join(dir, name))
			if err != nil {
				return nil, err
			}
			policies[name] = string(text)
		}
	}
	return policies, nil
}
