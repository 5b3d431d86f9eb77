package caller

import (
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
	"example.org/muster/security"
	"example.org/muster/security/x509"
)

// A site issues certificates that last a day, and stores jobs for the node web.
type site struct {
	t              *testing.T
	callers, nodes pkitest.Holder
	crl            string
}

func newSite(t *testing.T) site {
	s := site{t: t, callers: pkitest.CA(t, pki.Caller), nodes: pkitest.CA(t, pki.Node)}
	s.crl = filepath.Join(t.TempDir(), "revoked.pem")
	return s
}

func (s site) provider(h pkitest.Holder, node string) security.Provider {
	return pkitest.Must(x509.New(x509.Options{
		Node: node, CertFile: h.CertFile, KeyFile: h.KeyFile,
		CallerCAFile: s.callers.CertFile, NodeCAFile: s.nodes.CertFile, RevokedFile: s.crl,
	}))
}

func (s site) alice() security.Provider {
	return s.provider(s.callers.Issue(s.t, pki.Caller, "alice", pki.NewKey()), "")
}

func (s site) web() security.Provider {
	return s.provider(s.nodes.Issue(s.t, pki.Node, "web", pki.NewKey()), "web")
}

func (s site) record(caller security.Provider) protocol.JobRecord {
	call := protocol.Call{
		ID: protocol.NewID(), Mode: protocol.ModeRun, Scheme: "x509", Caller: caller.Name(), Inbox: "alice",
		Collective: "mcollective", Agent: "rpcutil", Action: "ping",
	}
	names, now := []string{"web"}, time.Now()
	dispatch := protocol.Dispatch{
		Targets: protocol.NewIdentityTree(names).Root(), Fleet: protocol.FleetDigest(names),
		Issued: protocol.At(now), Expires: protocol.At(now.Add(time.Minute)),
	}
	request := pkitest.Must(pkitest.Must(protocol.Pack(call, nil)).Sign(s.t.Context(), caller, dispatch))
	return protocol.JobRecord{Request: request.Encode(), Names: names}
}

// read verifies a record as a caller with a new certificate does.
func (s site) read(record protocol.JobRecord) (*transport.Job, error) {
	return (&Caller{provider: s.alice()}).verifyJob("", record)
}

// acceptsOK reports whether a reader of a job takes a node's ok that answers a digest.
func (s site) acceptsOK(j *transport.Job, signer security.Provider, answers protocol.Digest) (ok bool) {
	see := func(r transport.TargetResult) { ok = r.Outcome == protocol.OK }
	r := (&Caller{provider: s.alice()}).newJobReader(j, see)
	defer r.spool.close()
	f := protocol.Frame{Answers: answers, From: node("web"), Kind: protocol.FrameFinal, Result: []byte(`{"outcome":"ok"}`)}
	r.readFrame(pkitest.Must(f.Seal(s.t.Context(), signer)))
	return ok
}

func TestAJobOutlastsItsCertificates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const twoDays = 48 * time.Hour
		s := newSite(t)
		lapsedCaller, lapsedNode := s.alice(), s.web()
		time.Sleep(twoDays)
		record, signedLate, web := s.record(s.alice()), s.record(lapsedCaller), s.web()
		if j := pkitest.Must(s.read(record)); j.CallerExpired {
			t.Error("a valid certificate counts as expired")
		}
		time.Sleep(twoDays)
		renewed := s.web()
		time.Sleep(twoDays)

		j, err := s.read(record)
		if err != nil {
			t.Fatal(err)
		}
		if !j.CallerExpired {
			t.Error("an expired certificate counts as valid")
		}
		if !s.acceptsOK(j, web, j.CallDigest) {
			t.Error("the reply of a node whose certificate has expired since was discarded")
		}
		if !s.acceptsOK(j, renewed, j.CallDigest) {
			t.Error("the reply of a node that renewed its certificate after the call was discarded")
		}
		if s.acceptsOK(j, lapsedNode, j.CallDigest) {
			t.Error("a reply was accepted under a certificate that expired before the call")
		}
		if s.acceptsOK(j, newSite(t).web(), j.CallDigest) {
			t.Error("a reply was accepted under another CA")
		}
		if _, err := s.read(signedLate); err == nil {
			t.Error("a call was accepted under a certificate that expired before it")
		}
	})
}

func TestAJobDoesNotOutlastARevocation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		stolen := s.callers.Issue(t, pki.Caller, "bob", pki.NewKey())
		record := s.record(s.provider(stolen, ""))
		pkitest.Write(t, s.crl, s.callers.SiteCRL(stolen))
		time.Sleep(48 * time.Hour)
		if _, err := s.read(record); !errors.Is(err, pki.ErrRevoked) {
			t.Errorf("got %v", err)
		}
	})
}

func TestABrokerCannotPassOffAnotherCallsReply(t *testing.T) {
	s := newSite(t)
	record, other := s.record(s.alice()), protocol.Sum([]byte("another call"))
	record.DetachRequests = []protocol.Digest{other}
	j := pkitest.Must(s.read(record))
	if s.acceptsOK(j, s.web(), other) {
		t.Error("the answer to another call counts as this job's")
	}

	var got transport.TargetResult
	r := (&Caller{provider: s.alice()}).newJobReader(j, func(result transport.TargetResult) { got = result })
	defer r.spool.close()
	failed := protocol.Frame{
		Answers: other, From: node("web"), Kind: protocol.FrameFinal,
		Result: []byte(`{"outcome":"failed","status":1}`), Data: []byte(`{"stdout":"of another call"}`),
	}
	r.readFrame(pkitest.Must(failed.Seal(t.Context(), s.web())))
	if got.Outcome != protocol.Failed || got.Data != nil {
		t.Errorf("got %s with the data %s", got.Outcome, got.Data)
	}
}
