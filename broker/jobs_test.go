package broker

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/security"
)

// unsigned stands for any key: a broker verifies no signature.
type unsigned struct{}

func (unsigned) Name() string { return "cert=op" }
func (unsigned) Sign(context.Context, []byte) (security.Signature, error) {
	return security.Signature{}, nil
}

type testJob struct {
	t       *testing.T
	id      string
	request protocol.Request
	targets []string
}

func newJob(t *testing.T, targets ...string) *testJob {
	t.Helper()
	j := &testJob{t: t, id: protocol.NewID(), targets: targets}
	var err error
	j.request, err = protocol.Pack(protocol.Call{
		ID:         j.id,
		Mode:       protocol.ModeRun,
		Caller:     "cert=op",
		Collective: "main",
		Inbox:      "op",
		Agent:      "echo",
		Action:     "one",
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return j
}

func (j *testJob) envelope(d protocol.Dispatch) []byte {
	d.Fleet = protocol.FleetDigest(j.targets)
	req, _ := j.request.Sign(j.t.Context(), unsigned{}, d)
	return req.Encode()
}

func (j *testJob) open(c *bus.Link) *testJob {
	j.t.Helper()
	ask(
		j.t,
		c,
		protocol.OpJobOpen,
		protocol.JobOpen{
			Request: j.envelope(protocol.Dispatch{}),
			Targets: j.targets,
			Note:    protocol.JobNote{Wait: 600_000},
		},
	)
	return j
}

func (j *testJob) queue(c *bus.Link, life time.Duration) *testJob {
	j.t.Helper()
	leaves := make([]protocol.Target, len(j.targets))
	for i, name := range j.targets {
		leaves[i].Identity = name
	}
	request := j.envelope(
		protocol.Dispatch{
			Queued:  true,
			Targets: protocol.NewTree(leaves).Root(),
			Expires: protocol.At(time.Now().Add(life)),
		},
	)
	ask(j.t, c, protocol.OpJobNote,
		protocol.JobNote{ID: j.id, Queue: &protocol.JobQueue{Request: request, Targets: j.targets}})
	return j
}

func (j *testJob) frame(n *testNode, f protocol.Frame) (subject string, data []byte) {
	f.From = n.Target
	if f.Answers == (protocol.Digest{}) {
		f.Answers = protocol.Sum(j.request.Call)
	}
	data, _ = f.Seal(j.t.Context(), unsigned{})
	return protocol.ReplySubject("op", j.id, n.Identity), data
}

func final(outcome protocol.Outcome, pieces uint32) protocol.Frame {
	result, _ := json.Marshal(protocol.ResultHeader{Outcome: outcome, Pieces: pieces})
	return protocol.Frame{Kind: protocol.FrameFinal, Seq: pieces, Result: result}
}

func (j *testJob) send(n *testNode, frames ...protocol.Frame) {
	j.t.Helper()
	for _, f := range frames {
		if err := n.conn.Publish(j.frame(n, f)); err != nil {
			j.t.Fatal(err)
		}
	}
	if err := n.conn.Flush(j.t.Context()); err != nil {
		j.t.Fatal(err)
	}
}

// deliver returns once the broker has acknowledged the frame.
func (j *testJob) deliver(n *testNode, f protocol.Frame) {
	j.t.Helper()
	subject, data := j.frame(n, f)
	if err := n.conn.Deliver(j.t.Context(), subject, data); err != nil {
		j.t.Fatal(err)
	}
}

func (j *testJob) counts(c *bus.Link) string {
	j.t.Helper()
	return fmt.Sprint(ask(j.t, c, protocol.OpJobGet, protocol.JobID{ID: j.id}).Outcomes)
}

// stored renders the stored frames as "a:p a:f".
func (j *testJob) stored(c *bus.Link) string {
	j.t.Helper()
	var words []string
	for q := (protocol.JobRepliesQuery{ID: j.id}); ; {
		page := ask(j.t, c, protocol.OpJobReplies, q)
		q.Cursor = page.Cursor
		if len(page.Frames) == 0 {
			return strings.Join(words, " ")
		}
		for _, data := range page.Frames {
			f, err := protocol.DecodeFrame(data)
			if err != nil {
				j.t.Fatal(err)
			}
			words = append(words, f.From.Identity+":"+string(f.Kind))
		}
	}
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRecordHoldsOnlyItsTargetsResults(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	c, a, b, outsider := r.caller("op"), r.node("a", ""), r.node("b", ""), r.node("x", "")
	j := newJob(t, "a", "b", "c", "d")
	piece := protocol.Frame{Kind: protocol.FramePiece, Data: make([]byte, protocol.PieceSize)}
	j.send(a, piece, protocol.Frame{Kind: protocol.FrameStdout, Seq: 7}, piece, final(protocol.OK, 1),
		final(protocol.Failed, 0))
	j.open(c) // The replies came first.
	j.send(outsider, final(protocol.OK, 0))
	equal(t, j.stored(c), "a:p a:f")

	// The refusal of a forged copy gives way to the real result. That result's outcome is
	// kept even without its pieces, and a later copy that has them completes it.
	refusal := final(protocol.Denied, 0)
	refusal.Answers = protocol.Sum([]byte("forged"))
	j.send(b, refusal, refusal)
	equal(t, j.counts(c), "map[denied:1 ok:1]")
	j.send(b, final(protocol.Failed, 1))
	equal(t, j.counts(c), "map[failed:1 ok:1]")
	j.send(b, piece)
	j.deliver(b, final(protocol.Failed, 1))
	ask(t, c, protocol.OpJobNote, protocol.JobNote{ID: j.id, Closed: true, Outcomes: []protocol.JobOutcome{
		{Outcome: protocol.Down, Targets: []string{"c"}}, {Outcome: protocol.Silent, Targets: []string{"a"}},
	}})
	eventually(t, "map[down:1 failed:1 ok:1 silent:1]", func() string { return j.counts(c) })

	r.restart()
	c = r.caller("op")
	equal(t, j.counts(c), "map[down:1 failed:1 ok:1 silent:1]")
	equal(t, j.stored(c), "a:p a:f b:f b:f b:p b:f")
	equal(t, ask(t, c, protocol.OpJobGet, protocol.JobID{ID: strings.ToUpper(j.id[:6])}).ID, j.id)
	refused(t, c, protocol.OpJobGet, protocol.JobID{ID: "*"}, "not_found")
	refused(t, r.caller("other"), protocol.OpJobOpen,
		protocol.JobOpen{Request: j.envelope(protocol.Dispatch{}), Targets: j.targets}, "another caller's")
	refused(t, c, protocol.OpJobOpen,
		protocol.JobOpen{Request: j.envelope(protocol.Dispatch{}), Targets: []string{"a"}}, "not the ones")
}

func TestResultOfNoJobIsAcknowledged(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	j := newJob(t, "a")
	j.deliver(r.node("a", ""), final(protocol.OK, 0))
	refused(t, r.caller("op"), protocol.OpJobGet, protocol.JobID{ID: j.id}, "not_found")
}

func TestBadRepliesExpelOnlyTheirNode(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	c, good := r.caller("op"), r.node("good", "")
	j := newJob(t, "good", "junk", "liar", "huge", "flood").open(c)
	_, goods := j.frame(good, final(protocol.Failed, 0))
	for name, data := range map[string][]byte{"junk": []byte("junk"), "liar": goods, "huge": make([]byte, protocol.MaxFrame+1), "flood": nil} {
		n := r.node(name, "")
		subject, output := j.frame(n, protocol.Frame{Kind: protocol.FrameStdout})
		for data == nil && n.conn.Publish(subject, output) == nil {
		}
		_ = n.conn.Publish(subject, data)
		<-n.conn.Context().Done()
	}
	j.deliver(good, final(protocol.OK, 0))
	equal(t, j.counts(c), "map[ok:1]")
	equal(t, j.stored(c), "good:f")
}

// listen returns the ids of the queued calls that are proven to be for n.
func listen(t *testing.T, n *testNode) <-chan string {
	t.Helper()
	ids := make(chan string, 100)
	n.Subscribe(protocol.RequestSubject(n.Target), 1<<20, func(_ string, data []byte) {
		req, _ := protocol.DecodeRequest(data)
		if contents, err := req.Parse(); err == nil && req.Addresses(&contents.Dispatch, n.Target) {
			ids <- contents.Call.ID
		}
	})
	ask(t, n, protocol.OpHello, n.hello)
	return ids
}

func TestQueue(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	c := r.caller("op")
	fleet := make([]string, 5000)
	for i := range fleet {
		fleet[i] = fmt.Sprintf("n%d", i)
	}
	expired := newJob(t, "n7").open(c).queue(c, -time.Second)
	cancelled := newJob(t, "n7").open(c).queue(c, time.Hour)
	first := newJob(t, fleet...).open(c).queue(c, time.Hour)
	second := newJob(t, "n7").open(c).queue(c, time.Hour)
	ask(t, c, protocol.OpJobCancel, protocol.JobID{ID: cancelled.id})

	r.restart()
	c = r.caller("op")
	equal(t, first.counts(c)+expired.counts(c)+cancelled.counts(c), "map[queued:5000]map[down:1]map[skipped:1]")
	n := r.connect("n7", "")
	got := listen(t, n)
	equal(t, <-got+<-got, first.id+second.id)
	first.deliver(n, final(protocol.OK, 0))
	equal(t, first.counts(c), "map[ok:1 queued:4999]")

	// The second job was given to that instance, so the next one gets only a third.
	n.Close()
	r.restart()
	c = r.caller("op")
	got = listen(t, r.connect("n7", ""))
	third := newJob(t, "n7").open(c).queue(c, time.Hour)
	equal(t, <-got, third.id)
}

func TestRetention(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"broker.jobs.max_age = 1s", "broker.jobs.max_size = 1M"} {
		r := newTestBroker(t, limit)
		c, a := r.caller("op"), r.node("a", "")
		big := final(protocol.OK, 0)
		big.Data = make([]byte, protocol.PieceSize)
		listed := func(j *testJob) func() string {
			return func() string {
				all := ask(t, c, protocol.OpJobList, protocol.JobListQuery{})
				return fmt.Sprint(strings.Contains(fmt.Sprint(all), j.id))
			}
		}
		queued, running, old := newJob(t, "b").open(c).
			queue(c, time.Hour),
			newJob(t, "b").open(c),
			newJob(t, "a").open(c)
		old.deliver(a, big)
		for range 5 {
			newJob(t, "a").open(c).deliver(a, big)
		}
		eventually(t, "false", listed(old))
		refused(t, c, protocol.OpJobGet, protocol.JobID{ID: old.id}, "not_found")
		equal(t, listed(queued)()+listed(running)(), "truetrue")
	}
}

func TestManyOldJobsGoAtOnce(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	c := r.caller("op")
	for range 30 {
		newJob(t).open(c)
	}
	r.settings = []string{"broker.jobs.max_age = 1s"}
	r.restart()
	c = r.caller("op")
	stays := newJob(t, "a").open(c)
	eventually(t, "1", func() string { return fmt.Sprint(len(ask(t, c, protocol.OpJobList, protocol.JobListQuery{}))) })
	equal(t, stays.counts(c), "map[]")
}

func TestRepliesCanBeReadForSomeSenders(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	c := r.caller("op")
	j := newJob(t, "a", "b", "c").open(c)
	for _, identity := range j.targets {
		j.deliver(r.node(identity, ""), final(protocol.OK, 0))
	}
	page := ask(t, c, protocol.OpJobReplies, protocol.JobRepliesQuery{ID: j.id, Senders: []string{"b"}})
	if len(page.Frames) != 1 {
		t.Fatalf("got %d frames, want 1", len(page.Frames))
	}
	if f, err := protocol.DecodeFrame(page.Frames[0]); err != nil || f.From.Identity != "b" {
		t.Errorf("got a frame from %q (%v), want b's", f.From.Identity, err)
	}
}
