// Package psk authenticates with one key that every node and caller holds. The broker
// and the network cannot forge messages, but any holder of the key can impersonate any
// other.
package psk

import (
	"context"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"example.org/muster/internal/base/localuser"
	"example.org/muster/internal/pki"
	"example.org/muster/security"
)

// Options configures a provider.
type Options struct {
	// Key is the shared key. It should be random: anyone who sees one message
	// can test guesses at it.
	Key string
	// Node is the identity of the node that the provider serves. It is empty on
	// a client.
	Node string
	// CallerType says what a client's caller id is made from: "uid" (the
	// default), "gid", "user", "group", or "identity" for the next field.
	CallerType string
	Identity   string
}

type provider struct {
	name               string
	isNode             bool
	signKey, verifyKey []byte
}

var _ security.CallerVerifier = (*provider)(nil)

// New returns a provider. It refuses keys that are published as defaults.
func New(opts Options) (security.Provider, error) {
	wellKnown := []string{"", "changemeplease", "unset", "marionette"}
	if slices.Contains(wellKnown, strings.ToLower(strings.Trim(opts.Key, ` "'`))) {
		return nil, errors.New("the shared key is empty or well known; make one with `head -c 24 /dev/urandom | base64`")
	}
	// Each direction has its own key, so that a reply's signature is not valid on a
	// request.
	keys, err := hkdf.Key(sha256.New, []byte(opts.Key), nil, "muster psk v1", 2*sha256.Size)
	if err != nil {
		return nil, err
	}
	callers, nodes := keys[:sha256.Size], keys[sha256.Size:]
	if opts.Node != "" {
		return &provider{opts.Node, true, nodes, callers}, nil
	}
	name, err := callerID(opts)
	if err != nil {
		return nil, err
	}
	return &provider{name, false, callers, nodes}, checkCaller(name)
}

func callerID(opts Options) (string, error) {
	// Windows has no such numbers, and Go gives -1 where Ruby gives 0.
	uid, gid := strconv.Itoa(max(os.Getuid(), 0)), strconv.Itoa(max(os.Getgid(), 0))
	switch opts.CallerType {
	case "", "uid":
		return "uid=" + uid, nil
	case "gid":
		return "gid=" + gid, nil
	case "user":
		name, err := localuser.Name()
		return "user=" + name, err
	case "group":
		group, err := user.LookupGroupId(gid)
		if err != nil {
			return "", fmt.Errorf("naming the caller by its group: %w", err)
		}
		return "group=" + group.Name, nil
	case "identity":
		return "identity=" + opts.Identity, nil
	}
	return "", fmt.Errorf("unknown caller type %q", opts.CallerType)
}

func checkCaller(id string) error {
	kind, name, _ := strings.Cut(id, "=")
	if !slices.Contains([]string{"uid", "gid", "user", "group", "identity"}, kind) {
		return fmt.Errorf("%.64q is not a caller id of the psk provider", id)
	}
	return pki.CheckName(name)
}

func (p *provider) Scheme() string { return "psk" }
func (p *provider) Name() string   { return p.name }

func (p *provider) Sign(_ context.Context, message []byte) (security.Signature, error) {
	return security.Signature{Value: mac(p.signKey, p.name, message)}, nil
}

func (p *provider) Verify(name string, message []byte, sig security.Signature) error {
	check := pki.CheckName
	if p.isNode {
		check = checkCaller
	}
	if err := check(name); err != nil {
		return err
	}
	if !hmac.Equal(sig.Value, mac(p.verifyKey, name, message)) {
		return errors.New("the signature does not match; is plugin.psk the same at both ends?")
	}
	return nil
}

// Callers implements [security.CallerVerifier].
func (p *provider) Callers() security.Verifier { return &provider{isNode: true, verifyKey: p.signKey} }

func mac(key []byte, name string, message []byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(name + "\x00"))
	h.Write(message)
	return h.Sum(nil)
}
