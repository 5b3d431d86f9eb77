package proposals

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"example.org/muster/agents"
	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/security"
)

// A signer makes signatures of any content, because the broker checks none.
type signer string

func (s signer) Name() string { return "cert=" + string(s) }

func (s signer) Sign(context.Context, []byte) (security.Signature, error) {
	return security.Signature{Value: []byte(protocol.NewID())}, nil
}

func (s signer) peer() protocol.Peer {
	return protocol.Peer{Kind: protocol.KindCaller, Name: string(s)}
}

const alice, bob signer = "alice", "bob"

type fixture struct {
	*Service
	t      *testing.T
	events []string
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	srv := pkitest.Must(server.NewServer(&server.Options{
		DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir(),
	}))
	srv.Start()
	t.Cleanup(srv.Shutdown)
	nc := pkitest.Must(nats.Connect("", nats.InProcessServer(srv), nats.Timeout(time.Minute)))
	t.Cleanup(nc.Close)
	f := &fixture{t: t}
	f.Service = New(Options{
		Store: pkitest.Must(store.New(nc, store.Options{Replicas: 1})), MaxAge: time.Hour, MaxSize: 1 << 30,
		IsAdmin:  func(login string) bool { return login == "admin" },
		Announce: func(e Event) { f.events = append(f.events, e.Event+" "+e.By) },
	})
	f.expect(f.Store.Open(t.Context()), "")
	return f
}

// expect fails the test unless err has the text, or is nil if that is empty.
func (f *fixture) expect(err error, text string) {
	f.t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		f.t.Fatalf("got the error %v, want %q", err, text)
	}
}

func (f *fixture) sign(by signer, created time.Time, size int) *protocol.Proposal {
	head := protocol.ProposalHead{
		Collective: "main", Reason: "why", Created: protocol.At(created), Expires: protocol.At(created.Add(time.Hour)),
	}
	call := protocol.ProposedCall{
		Agent: "shell", Action: "run", Nodes: []string{"web1"},
		Inputs: agents.Inputs{"command": agents.Text(strings.Repeat("x", size))},
	}
	body := protocol.ProposalBody{Calls: []protocol.ProposedCall{call}}
	return pkitest.Must(protocol.SignProposal(f.t.Context(), by, head, body))
}

func (f *fixture) submit(from signer, p *protocol.Proposal) error {
	_, err := f.Propose(f.t.Context(), from.peer(), p.Encode())
	return err
}

func (f *fixture) propose(by signer, size int) *protocol.Proposal {
	f.t.Helper()
	p := f.sign(by, time.Now(), size)
	f.expect(f.submit(by, p), "")
	return p
}

func (f *fixture) decision(by signer, verdict protocol.Verdict, p *protocol.Proposal) []byte {
	d := protocol.Decision{Proposal: p.Digest, Verdict: verdict, At: protocol.At(time.Now())}
	return pkitest.Must(protocol.SignDecision(f.t.Context(), by, d)).Encode()
}

func (f *fixture) decide(from signer, decision []byte) error {
	_, err := f.Decide(f.t.Context(), from.peer(), decision)
	return err
}

func (f *fixture) get(id string) (protocol.StoredProposal, error) {
	return f.Get(f.t.Context(), bob.peer(), protocol.ProposalQuery{ID: id})
}

func (f *fixture) status(id string) (protocol.ProposalStatus, error) {
	return f.Status(f.t.Context(), protocol.Peer{}, protocol.ProposalQuery{ID: id})
}

func (f *fixture) expire(p *protocol.Proposal) {
	_, err := f.modify(f.t.Context(), p.ID(), func(r *record) error {
		r.Expires = r.Stored - 1
		return nil
	})
	f.expect(err, "")
}

func TestALoginChangesOnlyItsOwnDecisions(t *testing.T) {
	f := newFixture(t)
	p := f.sign(alice, time.Now(), 1)
	f.expect(f.submit("login-alice", p), "")
	genuine := f.decision(bob, protocol.Approve, p)
	f.expect(f.decide("login-bob", genuine), "")
	f.expect(f.decide("cron", f.decision(bob, protocol.Approve, p)), "")
	f.expect(f.decide("cron", f.decision("carol", protocol.Approve, p)), "a login of their own")
	f.expect(f.decide("intern", f.decision(alice, protocol.Reject, p)), "")
	f.expect(f.decide("carol", f.decision("carol", protocol.Reject, p)), "")
	f.expect(f.decide("carol", f.decision("carol", protocol.Approve, p)), "cannot be undone")
	stored := pkitest.Must(f.get(p.ID()))
	if stored.Ended || len(stored.Decisions) != 4 || !slices.Equal(stored.Decisions[0], genuine) {
		t.Errorf("the proposal has %d decisions, and ended is %v", len(stored.Decisions), stored.Ended)
	}
	f.expect(f.decide("admin", f.decision("root", protocol.Reject, p)), "")
	if status := pkitest.Must(f.status(p.ID())); status.RejectedBy != "cert=root" || len(status.Rejections) != 2 {
		t.Errorf("a node is told %+v", status)
	}
}

func TestOnlyItsLoginWithdrawsOrRunsAProposal(t *testing.T) {
	f := newFixture(t)
	p := f.sign(alice, time.Now(), 1)
	f.expect(f.decide(bob, f.decision(bob, protocol.Approve, p)), "there is no proposal")
	f.expect(f.submit(alice, p), "")
	f.expect(f.submit(bob, p), "") // That does not make it bob's.
	f.expect(f.decide(bob, f.decision(alice, protocol.Withdraw, p)), "only the login that stored")
	f.expect(f.decide(bob, f.decision(bob, protocol.Withdraw, p)), "only the proposer")
	f.expect(f.decide(alice, f.decision(alice, protocol.Approve, p)), "their own")
	_, err := f.NoteRun(t.Context(), bob.peer(), protocol.ProposalRun{ID: p.ID(), Job: protocol.NewID()})
	f.expect(err, "only the login that stored")
	f.expect(f.submit(alice, f.sign(alice, time.Now().Add(time.Hour), 1)), "check your clock")
	f.expect(f.submit(alice, f.sign(alice, time.Now().Add(-2*time.Hour), 1)), "check your clock")
	if stored, err := f.get(p.ID()[:8]); err != nil || len(stored.Decisions)+len(stored.Runs) > 0 {
		t.Errorf("got %+v, %v", stored, err)
	}
}

func TestARepeatedQuestionChangesNothing(t *testing.T) {
	f := newFixture(t)
	p := f.propose(alice, 1)
	approval, withdrawal := f.decision(bob, protocol.Approve, p), f.decision(alice, protocol.Withdraw, p)
	for range 2 {
		f.expect(f.decide(bob, approval), "")
		f.expect(f.decide(alice, withdrawal), "")
		f.expect(f.submit(alice, p), "")
	}
	f.expect(f.decide(bob, f.decision(bob, protocol.Reject, p)), "withdrawn by cert=alice")
	if status, err := f.status(p.ID()); err != nil || status.WithdrawnBy != "cert=alice" || status.RejectedBy != "" {
		t.Errorf("a node is told %+v, %v", status, err)
	}
	if want := []string{"proposed cert=alice", "approved cert=bob", "withdrawn cert=alice"}; !slices.Equal(f.events, want) {
		t.Errorf("the events are %q", f.events)
	}
	for _, id := range []string{protocol.NewID(), "*", ""} {
		if _, err := f.status(id); !protocol.IsRefusal(err, protocol.CodeNotFound) {
			t.Errorf("the status of %q gave %v", id, err)
		}
	}
}

func TestTheLimitsOfOneCaller(t *testing.T) {
	f := newFixture(t)
	var last *protocol.Proposal
	for range maxOpen {
		last = f.propose(alice, 1)
	}
	f.expect(f.submit(alice, f.sign(alice, time.Now(), 1)), "100 open proposals")
	f.expect(f.decide(alice, f.decision(alice, protocol.Withdraw, last)), "")
	last = f.propose(alice, 1)

	const large = 7 << 20
	for range maxDailyBytes / large {
		f.propose(bob, large)
	}
	f.expect(f.submit(bob, f.sign(bob, time.Now(), large)), "within 24 hours")

	for i := range protocol.MaxApprovals {
		by := signer(fmt.Sprint("approver", i))
		f.expect(f.decide(by, f.decision(by, protocol.Approve, last)), "")
	}
	f.expect(f.decide("approver0", f.decision("approver0", protocol.Approve, last)), "") // It replaces the first.
	f.expect(f.decide(bob, f.decision(bob, protocol.Approve, last)), "which is the limit")
	f.expect(f.decide(bob, f.decision(bob, protocol.Reject, last)), "")
}

func TestOnlyExpiredProposalsAreDropped(t *testing.T) {
	f := newFixture(t)
	const size = 100 << 10
	f.MaxSize = size * 7 / 2
	decided, undecided, open := f.propose(alice, size), f.propose(alice, size), f.propose(alice, size)
	f.expect(f.decide(bob, f.decision(bob, protocol.Approve, decided)), "")
	f.expect(f.submit(bob, f.sign(bob, time.Now(), size)), "broker.proposals.max_size")
	f.expire(decided)
	f.expire(undecided)
	f.expect(f.decide(bob, f.decision(bob, protocol.Approve, undecided)), "expired")
	f.propose(bob, size)
	expectKept := func(want ...bool) {
		t.Helper()
		for i, p := range []*protocol.Proposal{decided, undecided, open} {
			if _, err := f.get(p.ID()); (err == nil) != want[i] {
				t.Errorf("reading proposal %d gave %v", i, err)
			}
		}
	}
	f.expect(f.Sweep(t.Context(), time.Now()), "")
	expectKept(true, false, true)
	f.expect(f.Sweep(t.Context(), time.Now().Add(f.MaxAge)), "")
	expectKept(false, false, true)
}

func TestAQuestionJoinsNoReadThatHasBegun(t *testing.T) {
	begun, answers := make(chan bool), make(chan string)
	r := statusReader{waiting: map[string]*statusRead{}}
	r.read = func(context.Context, string) (protocol.ProposalStatus, error) {
		begun <- true
		return protocol.ProposalStatus{WithdrawnBy: <-answers}, nil
	}
	early := r.join(t.Context(), "id")
	<-begun
	late, later := r.join(t.Context(), "id"), r.join(t.Context(), "id")
	answers <- ""
	<-begun
	answers <- "cert=alice"
	<-late.done
	if late != later || early.status.WithdrawnBy != "" || late.status.WithdrawnBy == "" {
		t.Errorf("the answers are %+v, %+v and %+v", early, late, later)
	}
}
