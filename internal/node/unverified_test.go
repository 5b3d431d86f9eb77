package node

import (
	"testing"
	"time"

	"example.org/muster/internal/config"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
)

func TestRequestsDatedFarAheadLeaveRoomForOthers(t *testing.T) {
	t.Parallel()
	r := newTestNode(t, wrongKey)
	caller, err := trust.Provider(r.config(config.Client, rightKey), trust.Options{Warn: func(string) {}})
	r.check(err)
	base, root := r.request(false, nil), protocol.NewTree([]protocol.Target{r.self}).Root()
	// bar is called directly, as it would be for a flood that is slow enough for the rate limit.
	bar := func(life time.Duration) (protocol.Request, bool) {
		now := time.Now()
		req, err := base.Sign(t.Context(), caller, protocol.Dispatch{
			Targets: root, Issued: protocol.At(now), Expires: protocol.At(now.Add(life)),
		})
		r.check(err)
		return req, r.parseRequest(req.Encode()).bar(req.Digest())
	}
	if _, barred := bar(100 * 365 * 24 * time.Hour); barred {
		t.Error("a request that expires in a century holds a place")
	}
	first, barred := bar(24 * time.Hour)
	if !barred {
		t.Fatal("a request that expires in a day got no answer")
	}
	for i := range maxBarred {
		_, barred = bar(48*time.Hour + time.Duration(i)*time.Second)
	}
	if barred {
		t.Error("the table has no limit")
	}
	ordinary := r.request(false, nil)
	if answered, _ := r.deliver(ordinary); !answered {
		t.Error("an ordinary request got no answer after the flood")
	}
	r.check(r.Reload(t.Context(), r.config(config.Node, rightKey)))
	r.deliver(first)
	r.deliver(ordinary)
	if r.runs.Load() != 0 {
		t.Error("a denied request ran once the key was mended")
	}
}
