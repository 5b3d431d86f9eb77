package broker

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/filter"
	"example.org/muster/internal/bundle"
	"example.org/muster/internal/mcod/lab/labtrust"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// A testBundle is unsigned, because the broker verifies no signature.
type testBundle struct {
	t *testing.T
	protocol.BundleHeader
	content []byte
}

func newTestBundle(t *testing.T, serial uint64, content string, facts ...string) *testBundle {
	return &testBundle{t: t, content: []byte(content), BundleHeader: protocol.BundleHeader{
		Version: protocol.BundleVersion, Signer: "cert=someone", Size: int64(len(content)),
		BundleID:   protocol.BundleID{Serial: serial, Digest: protocol.Sum([]byte(content))},
		Collective: "main", Filter: filter.Spec{Facts: facts},
	}}
}

func (b *testBundle) from(base *testBundle) *testBundle {
	b.Base = base.BundleID
	return b
}

func (b *testBundle) signed() protocol.Signed {
	payload, _ := json.Marshal(b.BundleHeader)
	return protocol.Signed{Payload: payload}
}

func (b *testBundle) staged() protocol.StagedBundle {
	return protocol.StagedBundle{Header: b.signed(), Content: b.content}
}

func (b *testBundle) chunk(installing bool) protocol.BundleChunkQuery {
	return protocol.BundleChunkQuery{BundleID: b.BundleID, Header: protocol.Sum(b.signed().Payload), Installing: installing}
}

func (b *testBundle) release() protocol.BundlePushEnd {
	return protocol.BundlePushEnd{BundleID: b.BundleID, Release: &protocol.CurrentBundle{Header: b.signed()}}
}

// begin stages the bundle, and has a node fetch it to install it.
func (b *testBundle) begin(caller, node bus.Asker) *testBundle {
	b.t.Helper()
	ask(b.t, caller, protocol.OpStageBundle, b.staged())
	if got := ask(b.t, node, protocol.OpFetchBundle, b.chunk(true)); !bytes.HasPrefix(b.content, got) || len(got) == 0 {
		b.t.Fatalf("the node got %.40q", got)
	}
	return b
}

func (b *testBundle) push(caller, node bus.Asker) *testBundle {
	b.t.Helper()
	ask(b.t, caller, protocol.OpEndBundlePush, b.begin(caller, node).release())
	return b
}

// offered returns the serials that a node is offered.
func offered(t *testing.T, node bus.Asker, after uint64) string {
	t.Helper()
	var serials []uint64
	for _, b := range ask(t, node, protocol.OpCurrentBundles, protocol.CurrentBundlesQuery{After: after}).Bundles {
		h, _ := protocol.DecodeBundleHeader(b.Header.Payload)
		serials = append(serials, h.Serial)
	}
	return fmt.Sprint(serials)
}

func keptBundles(t *testing.T, caller bus.Asker) int {
	t.Helper()
	return len(ask(t, caller, protocol.OpListBundles, protocol.BundleListQuery{}).Bundles)
}

// newBundleBroker returns a broker with logins, whose administrator is admin.
func newBundleBroker(t *testing.T) *testBroker {
	t.Helper()
	r := &testBroker{t: t, dir: t.TempDir()}
	var err error
	r.credentials, err = labtrust.Make(labtrust.Options{
		Dir: r.dir, Security: "x509", Users: []string{"admin", "alice", "bob"}, Nodes: []string{"web", "db"},
	})
	if err != nil {
		t.Fatal(err)
	}
	r.settings = r.credentials.Broker.Lines()
	r.start()
	return r
}

func TestADeltaIsOnlyBetweenBundlesThatAreForTheNode(t *testing.T) {
	t.Parallel()
	r := newBundleBroker(t)
	alice, web, db := r.caller("alice"), r.node("web", "role: web"), r.node("db", "role: db")
	packed := func(text string) string {
		return string(pkitest.Must(bundle.Content{{Path: "modules/a", Data: []byte(text)}}.Pack()))
	}
	shared := strings.Repeat("x", 1000)
	delta := func(base, b *testBundle) protocol.BundleDeltaQuery {
		return protocol.BundleDeltaQuery{BundleChunkQuery: b.chunk(true), Base: base.BundleID}
	}
	forWeb := newTestBundle(t, 1, packed(shared+"web"), "role=web").push(alice, web)
	forAll := newTestBundle(t, 2, packed(shared+"all")).from(forWeb)
	ask(t, alice, protocol.OpStageBundle, forAll.staged())

	answer := ask(t, web, protocol.OpFetchBundleDelta, delta(forWeb, forAll))
	made := pkitest.Must(bundle.ApplyDelta(bytes.NewReader(forWeb.content), answer, forAll.Size))
	equal(t, string(made), string(forAll.content))
	equal(t, fmt.Sprint(keptBundles(t, alice)), "2") // Asking for the delta claims the serial.
	equal(t, string(ask(t, db, protocol.OpFetchBundleDelta, delta(forWeb, forAll))), "")
	if _, err := bus.Ask(t.Context(), db, protocol.OpFetchBundleDelta, delta(forAll, forWeb)); err == nil {
		t.Error("a node got the delta to a bundle that is not for it")
	}
	large := newTestBundle(t, 3, packed(strings.Repeat("y", protocol.ChunkSize))).from(forAll).push(alice, web)
	equal(t, string(ask(t, web, protocol.OpFetchBundleDelta, delta(forAll, large))), "")
}

func TestACallerWhomNoNodeAllowsAffectsNoOtherBundle(t *testing.T) {
	t.Parallel()
	r := newBundleBroker(t)
	alice, bob, web := r.caller("alice"), r.caller("bob"), r.node("web", "role: web")
	first := newTestBundle(t, 1, "first").push(alice, web)
	second := newTestBundle(t, 2, "second").from(first)
	ask(t, alice, protocol.OpStageBundle, second.staged())

	var bobs []*testBundle
	for i := range 40 {
		b := newTestBundle(t, 2+uint64(i), fmt.Sprint("bob's ", i))
		ask(t, bob, protocol.OpStageBundle, b.staged())
		bobs = append(bobs, b)
	}
	ask(t, web, protocol.OpFetchBundle, bobs[39].chunk(false)) // A noop takes no serial.
	refused(t, web, protocol.OpFetchBundle, bobs[0].chunk(false), "not_found")
	refused(t, bob, protocol.OpEndBundlePush, bobs[39].release(), "no node has fetched")
	refused(t, bob, protocol.OpEndBundlePush, first.release(), "forbidden")
	refused(t, bob, protocol.OpFetchBundle, bobs[39].chunk(true), "forbidden")
	ask(t, bob, protocol.OpStageBundle, second.staged())
	equal(t, fmt.Sprint(keptBundles(t, bob), offered(t, web, 0)), "1[1]")

	ask(t, web, protocol.OpFetchBundle, second.chunk(true))
	ask(t, alice, protocol.OpEndBundlePush, second.release())
	equal(t, offered(t, web, 0)+offered(t, web, 1), "[1 2][2]")

	tooHigh := newTestBundle(t, protocol.LastBundleSerial(time.Now().Add(time.Hour)), "high")
	refused(t, alice, protocol.OpStageBundle, tooHigh.staged(), "too high")
	altered := newTestBundle(t, 3, "third").staged()
	altered.Content = []byte("thirD")
	refused(t, alice, protocol.OpStageBundle, altered, "does not match")
}

func TestOnlyOneOfTwoPushesFromASerialIsFetched(t *testing.T) {
	t.Parallel()
	r := newBundleBroker(t)
	alice, bob := r.caller("alice"), r.caller("bob")
	nodes := []*testNode{r.node("web", "role: web"), r.node("db", "role: db")}
	rivals := []*testBundle{newTestBundle(t, 1, "alice's"), newTestBundle(t, 1, "bob's")}
	ask(t, alice, protocol.OpStageBundle, rivals[0].staged())
	ask(t, bob, protocol.OpStageBundle, rivals[1].staged())
	var fetched [2][2]bool
	var fetching sync.WaitGroup
	for i := range 4 {
		fetching.Go(func() {
			_, err := bus.Ask(t.Context(), nodes[i%2], protocol.OpFetchBundle, rivals[i/2].chunk(true))
			fetched[i/2][i%2] = err == nil
		})
	}
	fetching.Wait()
	winner, owner := rivals[0], alice
	if fetched[1][0] {
		winner, owner, fetched[0], fetched[1] = rivals[1], bob, fetched[1], fetched[0]
	}
	equal(t, fmt.Sprint(fetched), "[[true true] [false false]]")

	// This pusher saw the serial taken, but no node with that bundle.
	late := newTestBundle(t, 2, "late")
	ask(t, alice, protocol.OpStageBundle, late.staged())
	refused(t, nodes[0], protocol.OpFetchBundle, late.chunk(true), "another push came first")
	ask(t, owner, protocol.OpEndBundlePush, protocol.BundlePushEnd{BundleID: winner.BundleID})
	ask(t, nodes[0], protocol.OpFetchBundle, late.chunk(true))
	equal(t, offered(t, nodes[1], 0), "[]")
}

func TestWhoMayReadABundle(t *testing.T) {
	t.Parallel()
	r := newBundleBroker(t)
	admin, alice, bob := r.caller("admin"), r.caller("alice"), r.caller("bob")
	web, db := r.node("web", "role: web"), r.node("db", "role: db")
	kept := newTestBundle(t, 1, "the web servers' data", "role=web").push(alice, web)
	equal(t, offered(t, web, 0)+offered(t, db, 0), "[1][]")
	refused(t, db, protocol.OpFetchBundle, kept.chunk(false), "not_found")

	query := protocol.BundleReadQuery{BundleID: kept.BundleID}
	for _, reader := range []*bus.Link{admin, alice} {
		equal(t, string(ask(t, reader, protocol.OpReadBundle, query)), string(kept.content))
	}
	refused(t, bob, protocol.OpReadBundle, query, "forbidden")

	proposed := newTestBundle(t, 2, "more of it", "role=web").from(kept)
	ask(t, alice, protocol.OpStageBundle, proposed.staged())
	query = protocol.BundleReadQuery{BundleID: proposed.BundleID, Header: protocol.Sum(proposed.signed().Payload)}
	for _, query.Proof = range []protocol.Digest{{}, kept.Digest, protocol.BundleProof("alice", kept.content)} {
		refused(t, bob, protocol.OpReadBundle, query, "forbidden")
	}
	query.Proof = protocol.BundleProof("bob", kept.content)
	equal(t, string(ask(t, bob, protocol.OpReadBundle, query)), "more of it")
}

func TestBundlesAreInBackups(t *testing.T) {
	t.Parallel()
	r := newTestBroker(t)
	large := newTestBundle(t, 7, strings.Repeat("x", protocol.ChunkSize*3)+"end").push(r.caller("op"), r.node("a", "k: v"))
	file, cfg := filepath.Join(t.TempDir(), "backup"), r.cfg
	if _, err := Backup(t.Context(), cfg, file, zerolog.Nop()); err != nil {
		t.Fatal(err)
	}
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := Restore(cfg, file, true); err != nil {
		t.Fatal(err)
	}
	r.start()
	node := r.node("a", "k: v")
	last := protocol.BundleChunkQuery{BundleID: large.BundleID, Offset: protocol.ChunkSize * 3}
	equal(t, offered(t, node, 0)+string(ask(t, node, protocol.OpFetchBundle, last)), "[7]end")
	refused(t, r.caller("op"), protocol.OpStageBundle, newTestBundle(t, 6, "lower").staged(), "another push came first")
}

func TestOnePushersBundlesDoNotDisplaceAnothers(t *testing.T) {
	t.Parallel()
	r := newBundleBroker(t)
	alice, bob := r.caller("alice"), r.caller("bob")
	web, db := r.node("web", "role: web"), r.node("db", "role: db")
	for serial := range uint64(3) {
		newTestBundle(t, serial+1, fmt.Sprint("web ", serial), "role=web").push(alice, web)
	}
	var bobs []*testBundle
	for i := range uint64(256) {
		bobs = append(bobs, newTestBundle(t, i+4, fmt.Sprint("db ", i), "role=db").push(bob, db))
	}
	if err := r.bundles.Sweep(t.Context(), time.Now().Add(2*time.Hour)); err != nil {
		t.Fatal(err)
	}
	eventually(t, "256", func() string { return fmt.Sprint(keptBundles(t, alice)) })
	equal(t, offered(t, web, 0)+offered(t, db, 0)[:5], "[1 2 3][7 8 ")
	refused(t, db, protocol.OpFetchBundle, bobs[2].chunk(false), "not_found")
	equal(t, string(ask(t, db, protocol.OpFetchBundle, bobs[3].chunk(false))), "db 3")
}
