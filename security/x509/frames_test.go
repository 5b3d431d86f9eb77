package x509_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/security"
	"example.org/muster/security/x509"
)

func TestAClientVerifiesFrames(t *testing.T) {
	callers, nodes := pkitest.CA(t, pki.Caller), pkitest.CA(t, pki.Node)
	provider := func(ca pkitest.Holder, role pki.Role, name string, key crypto.Signer) security.Provider {
		h := ca.Issue(t, role, name, key)
		opts := x509.Options{
			CertFile:     h.CertFile,
			KeyFile:      h.KeyFile,
			CallerCAFile: callers.CertFile,
			NodeCAFile:   nodes.CertFile,
		}
		if role == pki.Node {
			opts.Node = name
		}
		return pkitest.Must(x509.New(opts))
	}
	client := provider(callers, pki.Caller, "alice", pki.NewKey())
	edwards := provider(nodes, pki.Node, "a", pki.NewKey())
	curve := provider(nodes, pki.Node, "b", pkitest.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)))
	foreign := provider(pkitest.CA(t, pki.Node), pki.Node, "a", pki.NewKey())

	cases := []struct {
		signer  security.Signer
		from    string
		altered bool
		want    string
	}{
		{foreign, "a", false, "unknown authority"},
		{edwards, "a", false, "<nil>"},
		{curve, "b", true, "does not match"},
		{edwards, "b", false, "is that of a"},
		{edwards, "a", true, "does not match"},
		{curve, "b", false, "<nil>"},
		{client, "alice", false, "not valid for a node"},
		{edwards, "a", false, "<nil>"},
	}
	for i, c := range cases {
		from := protocol.Target{Identity: c.from, Instance: protocol.NewID()}
		frame := protocol.Frame{From: from, Kind: protocol.FrameStdout, Data: []byte("yes")}
		sealed := pkitest.Must(protocol.DecodeFrame(pkitest.Must(frame.Seal(t.Context(), c.signer))))
		if c.altered {
			copy(sealed.Data, "no!")
		}
		err := sealed.Verify(client)
		if !strings.Contains(fmt.Sprint(err), cases[i].want) {
			t.Errorf("frame %d: got %v, want %s", i, err, cases[i].want)
		}
	}
}
