package x509_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/testkit/securitytest"
	"example.org/muster/security"
	"example.org/muster/security/x509"
)

// run checks one reply as a new process of the client would.
func run(t *testing.T, opts x509.Options, client pkitest.Holder, node security.Provider, want string) {
	t.Helper()
	p := as(opts, client, false)
	securitytest.Want(t, securitytest.Check(t, node, p), want)
	securitytest.Want(t, p.(io.Closer).Close(), "")
}

func TestTheCacheSkipsOnlyTheCAsSignature(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t)
		alice := f.callers.Issue(t, pki.Caller, "alice", pki.NewKey())
		web, db := f.node(t, "web01", pki.NewKey()), f.node(t, "db01", pki.NewKey())
		opts := f.opts
		opts.CacheFile = filepath.Join(t.TempDir(), "new", "cache")
		run(t, opts, alice, web, "")
		run(t, opts, alice, db, "")

		// A miss would write the file again.
		before := pkitest.Must(os.Stat(opts.CacheFile))
		run(t, opts, alice, web, "")
		run(t, opts, alice, db, "")
		if !os.SameFile(before, pkitest.Must(os.Stat(opts.CacheFile))) {
			t.Error("a known certificate was verified again")
		}

		changed := opts
		changed.NodeCAFile = pkitest.SiteCert(t, nil, f.nodes.Cert.Subject.CommonName, true, pki.NewKey()).CertFile
		run(t, changed, alice, web, "unknown authority")
		changed = opts
		changed.CallerCAFile, changed.Callers = "", []string{"web*"}
		run(t, changed, alice, web, "lists it as a caller's")
		pkitest.Write(t, opts.RevokedFile, pkitest.Must(f.nodes.Revoke(pki.Revocations{}, "db01")).Encode())
		run(t, opts, alice, db, "revoked")
		time.Sleep(25 * time.Hour)
		run(t, opts, alice, web, "expired")
	})
}

func TestAnotherKeysCacheProvesNothing(t *testing.T) {
	f := newFleet(t)
	web, opts := f.node(t, "web01", pki.NewKey()), f.opts
	opts.CacheFile = filepath.Join(t.TempDir(), "cache")
	run(t, opts, f.callers.Issue(t, pki.Caller, "alice", pki.NewKey()), web, "")
	theirs := pkitest.Must(os.ReadFile(opts.CacheFile))
	run(t, opts, f.callers.Issue(t, pki.Caller, "alice", pki.NewKey()), web, "")
	if len(pkitest.Must(os.ReadFile(opts.CacheFile))) != len(theirs)+32 {
		t.Error("an entry made without this client's key was believed")
	}
}

func TestAFileThatIsNoCacheIsLeftAlone(t *testing.T) {
	f := newFleet(t)
	text, opts := []byte("muster verified certificates 2\n"), f.opts
	opts.CacheFile = pkitest.Write(t, filepath.Join(t.TempDir(), "cache"), text)
	run(t, opts, f.callers.Issue(t, pki.Caller, "alice", pki.NewKey()), f.node(t, "web01", pki.NewKey()), "")
	if !bytes.Equal(pkitest.Must(os.ReadFile(opts.CacheFile)), text) {
		t.Error("it was overwritten")
	}
}

func TestAnIntermediateCAIsNeverCachedAway(t *testing.T) {
	s := newSite(t)
	alice, web, opts := s.issue(t, "alice.ops"), as(s.opts, s.issue(t, "web01"), true), s.opts
	opts.CacheFile = filepath.Join(t.TempDir(), "cache")
	run(t, opts, alice, web, "")
	pkitest.Write(t, opts.CRLFile, s.root.SiteCRL(s.ca))
	run(t, opts, alice, web, "revoked")
}
