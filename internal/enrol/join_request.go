package enrol

import (
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

func refused(err error, code protocol.Code) bool {
	refusal, ok := errors.AsType[*protocol.Refusal](err)
	return ok && refusal.Code == code
}

// ask sends the join request. It retries temporary failures until o.Wait has passed.
func (o JoinOptions) ask(ctx context.Context, key crypto.PublicKey) (protocol.Joined, error) {
	der, err := x509.MarshalPKIXPublicKey(key)
	if err != nil {
		return protocol.Joined{}, err
	}
	deadline := time.Now().Add(o.Wait)
	backoff := retry.NewBackoff(500*time.Millisecond, 1500*time.Millisecond)
	for {
		answer, err := o.askOnce(ctx, protocol.Join{Secret: o.Token.Secret, Identity: o.Identity, Key: der})
		_, isRefusal := errors.AsType[*protocol.Refusal](err)
		final := isRefusal && !refused(err, protocol.CodeBusy) && !refused(err, protocol.CodeNoStore)
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		switch {
		case errors.Is(err, nats.ErrAuthorization):
			return answer, fmt.Errorf("the token is unknown there, or this address has tried too many: %w", err)
		case err == nil, untrusted, time.Now().After(deadline), final:
			return answer, err
		}
		if !backoff.Wait(ctx) {
			return answer, err
		}
	}
}

func (o JoinOptions) askOnce(ctx context.Context, question protocol.Join) (protocol.Joined, error) {
	dial := bus.Options{Timeout: 10 * time.Second, Randomize: true}
	dial.Claim.Peer = protocol.Peer{Kind: protocol.KindJoiner, Name: protocol.NewID()}
	for _, address := range o.Token.Brokers {
		endpoint := bus.Endpoint{Address: address, User: "join", Password: o.Token.Secret, TLS: o.Token.tls(address)}
		dial.Endpoints = append(dial.Endpoints, endpoint)
	}
	link, err := bus.Dial(ctx, dial)
	if err != nil {
		return protocol.Joined{}, err
	}
	defer link.Close()
	return bus.Ask(ctx, link, protocol.OpJoin, question)
}

// tls returns a configuration that trusts only a certificate that is valid for address and signed
// by the token's CA.
func (t Token) tls(address string) *tls.Config {
	host, _, _ := net.SplitHostPort(address) // BrokerAddress has validated the address.
	return &tls.Config{
		ServerName: host, MinVersion: tls.VersionTLS12,
		// The standard check needs the CA's certificate, and the token holds only its key.
		// VerifyConnection checks the broker instead.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			leaf := state.PeerCertificates[0]
			err := errors.New("it is not from the CA that the token names")
			if t.signed(leaf) {
				itself := x509.NewCertPool()
				itself.AddCert(leaf)
				_, err = leaf.Verify(x509.VerifyOptions{Roots: itself, DNSName: host})
			}
			if err != nil {
				return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
			}
			return nil
		},
	}
}

// signed reports whether the token's CA signed cert.
func (t Token) signed(cert *x509.Certificate) bool {
	ca := &x509.Certificate{PublicKey: t.CA}
	return ca.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}
