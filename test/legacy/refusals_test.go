//go:build legacy

package legacy

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	carrier "example.org/muster/internal/legacy/middleware"
	"example.org/muster/internal/legacy/plain"
	"example.org/muster/internal/legacy/wire"
	"example.org/muster/internal/testkit/fleettest"
)

// No client sends these, so the test publishes them itself.
func TestBadRequestsAreAuditedAndDoNotRun(t *testing.T) {
	server := startRedis(t)
	f := startFleet(t, "mcollective", redisSettings(server)+pskSettings, "new")
	link := carrier.Open(carrier.Options{Pool: []carrier.Server{&carrier.Redis{Address: "127.0.0.1:" + server.port}}, DialTimeout: patience})
	defer link.Close()
	audit := func() string { return read(filepath.Join(f.dir, "new1", "state", "audit.log")) }
	send := func(message []byte, want string) {
		t.Helper()
		fleettest.Check(t, link.Publish(t.Context(), carrier.Outgoing{To: carrier.Address{For: carrier.OneNode, Collective: "mcollective", Name: "new1"}, Body: message}))
		eventually(t, patience, func() error { return holds(audit(), want) })
	}
	security := wire.PSK("a key for these tests", "uid=7")
	seal := func(id string, alter func(*wire.Request)) []byte {
		body, err := wire.Call{Agent: "deploy", Action: "refuse"}.Body(security.Caller)
		fleettest.Check(t, err)
		r := wire.Request{ID: id, Sender: "desk", Collective: "mcollective", Agent: "deploy", Filter: plain.Hash{}, Time: time.Now(), TTL: 10 * time.Minute, Body: body}
		alter(&r)
		message, err := security.SealRequest(r)
		fleettest.Check(t, err)
		return message
	}

	good := seal("good", func(*wire.Request) {})
	send(good, "not today")
	send(good, "replay")
	f.nodes["new1"].stop()
	f.nodes["new1"].start()
	f.awaitNodes()
	send(good, "replay")
	eventually(t, patience, func() error { return holds(strings.Replace(audit(), "replay", "", 1), "replay") })

	send(seal("old", func(r *wire.Request) { r.Time = r.Time.Add(-time.Hour) }), "expired")
	send(seal("early", func(r *wire.Request) { r.Time = r.Time.Add(time.Hour) }), "in the future")
	send(seal("other", func(r *wire.Request) { r.Agent = "rpcutil" }), "was signed for")
	send(seal("vague", func(r *wire.Request) { r.Filter = plain.Hash{plain.Entry("site", plain.Strings([]string{"eu"}))} }), "filter cannot be read")
	send([]byte("\x04\x08o:\vObject\x00"), "not plain data")
	send(make([]byte, 1<<20+1), "limit of 1 MiB")
	if runs := strings.Count(audit(), "not today"); runs != 1 {
		t.Errorf("the action ran %d times:\n%s", runs, audit())
	}
}
