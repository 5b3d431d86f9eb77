package trust_test

import (
	"strings"
	"testing"

	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/protocol"
)

func TestAQueueEndsWithTheCallersCertificate(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.join(s.token(), "web01", "web01").Expect(0, "Joined")
	s.startNode("web01").Stop()
	fleettest.Eventually(t, "web01 is down", func() bool { return s.mco("find", "-I", "web01").Code == 1 })
	s.run("mco", "cert", "request", "bob", "--dir", s.path("bob")).Expect(0)
	s.mco("cert", "issue", "bob", s.path("bob/bob.csr"), "--out", s.path("bob"), "--lifetime", "2d").Expect(0)
	bob := func(args ...string) fleettest.Result {
		return s.run("mco", append(args, "--config", s.path("bob/client.cfg"))...)
	}
	until := protocol.UntilText(pkitest.Must(pki.ReadCertificates(s.path("bob/bob.pem")))[0].NotAfter)

	const cause = "the queue ends when your certificate expires"
	queued := bob("rpc", "rpcutil", "ping", "-I", "web01", "--queue", "5d", "--json").Expect(2, until, cause)
	id := strings.Fields(strings.TrimPrefix(queued.Entries()["web01"].Message, "queued as job "))[0]
	bob("jobs", "show", id, "--json").Expect(2, until)

	short := bob("rpc", "rpcutil", "ping", "-I", "web01", "--queue", "1d", "--json").Expect(2, "queued as job")
	if strings.Contains(short.Stdout, cause) || strings.Contains(short.Stdout, until) {
		t.Errorf("a queue that ends before the certificate was changed:\n%s", short)
	}
}
