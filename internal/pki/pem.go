package pki

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/crypto/ssh"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/base/textfile"
)

// blocks returns the PEM blocks in text whose type ends in suffix. A damaged
// block is an error, where pem.Decode alone would pass over it.
func blocks(text []byte, suffix string) ([]*pem.Block, error) {
	var found []*pem.Block
	unread := bytes.Count(text, []byte("-----BEGIN "))
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		unread--
		if strings.HasSuffix(block.Type, suffix) {
			found = append(found, block)
		}
	}
	if unread > 0 {
		return nil, errors.New("a PEM block is damaged, indented or cut short")
	}
	return found, nil
}

// parseAll parses every block of one type, of which there must be at least one.
func parseAll[T any](text []byte, blockType string, parse func([]byte) (T, error)) ([]T, error) {
	found, err := blocks(text, blockType)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("no -----BEGIN %s----- block", blockType)
	}
	all := make([]T, len(found))
	for i, block := range found {
		all[i], err = parse(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("block %d: %w", i+1, err)
		}
	}
	return all, nil
}

// read parses a file, and names it in any error.
func read[T any](path string, parse func([]byte) (T, error)) (value T, err error) {
	text, err := textfile.Read(path)
	if err != nil {
		return value, err
	}
	value, err = parse(text)
	if err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return value, err
}

// ParseCertificates returns the certificates in PEM text: at least one.
func ParseCertificates(text []byte) ([]*x509.Certificate, error) {
	return parseAll(text, "CERTIFICATE", x509.ParseCertificate)
}

// ReadCertificates is ParseCertificates for a file.
func ReadCertificates(path string) ([]*x509.Certificate, error) { return read(path, ParseCertificates) }

// ReadKey reads an unencrypted private key: PKCS #8, PKCS #1, SEC 1 or OpenSSH.
func ReadKey(path string) (crypto.Signer, error) { return read(path, ParseKey) }

// ParseKey is like ReadKey, but takes the text.
func ParseKey(text []byte) (crypto.Signer, error) {
	found, err := blocks(text, "PRIVATE KEY")
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, errors.New("no -----BEGIN PRIVATE KEY----- block")
	}
	raw, err := ssh.ParseRawPrivateKey(pem.EncodeToMemory(found[0]))
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked || found[0].Type == "ENCRYPTED PRIVATE KEY" {
		return nil, errors.New("the key has a passphrase, which only the sshkey provider can ask for")
	}
	if err != nil {
		return nil, err
	}
	if key, ok := raw.(*ed25519.PrivateKey); ok {
		raw = *key
	}
	key, ok := raw.(crypto.Signer)
	if !ok {
		return nil, fmt.Errorf("unsupported key type %T: use Ed25519, ECDSA or RSA", raw)
	}
	return key, CheckKey(key.Public())
}

// ReadPublicKey is ParsePublicKey for a file.
func ReadPublicKey(path string) (crypto.PublicKey, error) { return read(path, ParsePublicKey) }

// ParsePublicKey returns the key in a PEM public key, certificate request or
// certificate, or in an OpenSSH public key line.
func ParsePublicKey(text []byte) (crypto.PublicKey, error) {
	key, err := parsePublicKey(text)
	if err != nil {
		return nil, err
	}
	return key, CheckKey(key)
}

func parsePublicKey(text []byte) (crypto.PublicKey, error) {
	block, _ := pem.Decode(text)
	if block == nil {
		key, _, _, _, err := ssh.ParseAuthorizedKey(text)
		if err != nil {
			return nil, errors.New("not a public key, a certificate request or a certificate")
		}
		plain, ok := key.(ssh.CryptoPublicKey)
		if !ok || strings.HasPrefix(key.Type(), "sk-") {
			return nil, fmt.Errorf("a key of type %s works only with the sshkey provider", key.Type())
		}
		return plain.CryptoPublicKey(), nil
	}
	switch block.Type {
	case "PUBLIC KEY":
		return x509.ParsePKIXPublicKey(block.Bytes)
	case "RSA PUBLIC KEY":
		return x509.ParsePKCS1PublicKey(block.Bytes)
	case "CERTIFICATE":
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		return cert.PublicKey, nil
	case "CERTIFICATE REQUEST", "NEW CERTIFICATE REQUEST":
		request, err := x509.ParseCertificateRequest(block.Bytes)
		if err != nil {
			return nil, err
		}
		return request.PublicKey, request.CheckSignature()
	}
	return nil, fmt.Errorf("holds a %.40q, not a public key, a certificate request or a certificate", block.Type)
}

// EncodeCertificates returns certs as PEM.
func EncodeCertificates(certs ...*x509.Certificate) []byte {
	var text []byte
	for _, cert := range certs {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	return text
}

// EncodeKey returns key as PKCS #8 PEM.
func EncodeKey(key crypto.Signer) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), nil
}

// WriteKey stores key durably, in a file that only its owner can read.
func WriteKey(path string, key crypto.Signer) error {
	text, err := EncodeKey(key)
	if err != nil {
		return err
	}
	return atomicfile.WritePrivate(path, text)
}
