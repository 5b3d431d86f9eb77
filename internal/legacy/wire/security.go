package wire

import (
	"crypto"
	"crypto/md5"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/subtle"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/internal/base/trustedfile"
	"example.org/muster/internal/legacy/plain"
	"example.org/muster/internal/pki"
)

// Security is one end's use of a security provider. MD5 and SHA-1 are the
// protocol's choices.
type Security struct {
	// Scheme is "psk" or "ssl".
	Scheme string
	// Caller is the id under which this end sends requests.
	Caller string

	codec plain.Codec
	// signsTimes says that a request's time and ttl are repeated in its body.
	signsTimes bool
	sign       func(body []byte) (string, error)
	// verify is given an empty caller for a reply.
	verify func(caller string, body []byte, hash string) error
}

// PSK returns the provider under which all ends share a key.
func PSK(key, caller string) *Security {
	digest := func(body []byte) (string, error) {
		sum := md5.Sum(slices.Concat(body, []byte(key)))
		return hex.EncodeToString(sum[:]), nil
	}
	verify := func(caller string, body []byte, hash string) error {
		// Anyone with the key can claim any id, so it must not be able to claim
		// one that policies grant to the holder of a certificate or SSH key.
		kind, _, _ := strings.Cut(caller, "=")
		if caller != "" && !slices.Contains([]string{"uid", "gid", "user", "group", "identity"}, kind) {
			return fmt.Errorf("%s is not a caller id of the psk provider", caller)
		}
		if want, _ := digest(body); subtle.ConstantTimeCompare([]byte(want), []byte(hash)) != 1 {
			return errors.New("the signature does not match; is the shared key the same at both ends?")
		}
		return nil
	}
	return &Security{Scheme: "psk", Caller: caller, codec: plain.Marshal{}, sign: digest, verify: verify}
}

// SSLFiles name the keys of the ssl provider.
type SSLFiles struct {
	// Private is this end's key. The name of Public, less ".pem", is its caller's.
	Private, Public string
	// A client has Server, the nodes' public key. A node has ClientDir, with
	// each caller's key as NAME.pem, which is read for each request.
	Server, ClientDir string
}

// SSL returns the provider under which callers sign with their own RSA keys, and
// all nodes with one.
func SSL(files SSLFiles, codec plain.Codec) (*Security, error) {
	signer, err := pki.ReadKey(files.Private)
	if err != nil {
		return nil, err
	}
	private, ok := signer.(*rsa.PrivateKey)
	if !ok {
		return nil, notRSA(files.Private)
	}
	public, err := readPublic(files.Public)
	if err != nil {
		return nil, err
	}
	if !public.Equal(private.Public()) {
		return nil, fmt.Errorf("%s is not the private key of %s", files.Private, files.Public)
	}
	name := strings.TrimSuffix(filepath.Base(files.Public), ".pem")
	if err := pki.CheckName(name); err != nil {
		return nil, fmt.Errorf("%s: the file's name is the caller's: %w", files.Public, err)
	}
	peer := func(caller string) (*rsa.PublicKey, error) {
		name, ok := strings.CutPrefix(caller, "cert=")
		if !ok || pki.CheckName(name) != nil {
			return nil, fmt.Errorf("%q is not a caller id of the ssl provider", caller)
		}
		path := filepath.Join(files.ClientDir, name+".pem")
		if err := trustedfile.Check(path); err != nil {
			return nil, err
		}
		key, err := readPublic(path)
		// Sites put the nodes' shared key among the clients' so that registration messages verify.
		if err == nil && key.Equal(public) {
			return nil, fmt.Errorf("the key of %s is the one that every node has, so it may not call", caller)
		}
		return key, err
	}
	if files.Server != "" {
		server, err := readPublic(files.Server)
		if err != nil {
			return nil, err
		}
		peer = func(string) (*rsa.PublicKey, error) { return server, nil }
	}
	return &Security{
		Scheme: "ssl", Caller: "cert=" + name, codec: codec, signsTimes: true,
		sign: func(body []byte) (string, error) {
			sum := sha1.Sum(body)
			signature, err := rsa.SignPKCS1v15(nil, private, crypto.SHA1, sum[:])
			return base64.StdEncoding.EncodeToString(signature), err
		},
		verify: func(caller string, body []byte, hash string) error {
			key, err := peer(caller)
			if err != nil {
				return err
			}
			sum := sha1.Sum(body)
			signature, err := base64.StdEncoding.DecodeString(hash)
			if err != nil || rsa.VerifyPKCS1v15(key, crypto.SHA1, sum[:], signature) != nil {
				return errors.New("the signature does not match the public key")
			}
			return nil
		},
	}, nil
}

func readPublic(path string) (*rsa.PublicKey, error) {
	key, err := pki.ReadPublicKey(path)
	if err != nil {
		return nil, err
	}
	public, ok := key.(*rsa.PublicKey)
	if !ok {
		return nil, notRSA(path)
	}
	return public, nil
}

func notRSA(path string) error {
	return fmt.Errorf("%s: MCollective's protocol takes only RSA keys", path)
}
