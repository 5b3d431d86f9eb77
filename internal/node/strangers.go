package node

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"example.org/muster/internal/config"
	"example.org/muster/internal/node/journal"
	"example.org/muster/internal/wire/protocol"
)

// strangers are the requests that were refused aloud without being verified. A
// caller was told "denied", so none may run later, when a key or a CA file has
// been mended. Anyone can make one, so their number is bounded, and past that
// they get no answer.
type strangers struct {
	mu      sync.Mutex
	expires map[protocol.Digest]time.Time
}

const maxStrangers = 1024

func (s *strangers) add(request protocol.Digest, expires time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.expires == nil {
		s.expires = map[protocol.Digest]time.Time{}
	}
	now := time.Now()
	maps.DeleteFunc(s.expires, func(_ protocol.Digest, at time.Time) bool { return now.After(at) })
	if len(s.expires) >= maxStrangers {
		return false
	}
	s.expires[request] = expires
	return true
}

func (s *strangers) has(request protocol.Request) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.expires) == 0 {
		return false
	}
	_, ok := s.expires[request.Digest()]
	return ok
}

// strangerKey is no verified request's key, since those have a caller.
func strangerKey(request protocol.Digest) journal.Key { return journal.KeyOf("", request.String()) }

// disown makes sure that an unverified request, with the given digest, has never
// run and never will. Only if it succeeds may the caller be told "denied".
func (e *envelope) disown(digest protocol.Digest) bool {
	n, call, d := e.node, &e.contents.Call, &e.contents.Dispatch
	expires := d.Expires.Time()
	if e.err != nil || !e.request.Addresses(d, n.self) || !n.strangers.add(digest, expires) {
		return false
	}
	// It may have been good once, before its caller was revoked or expired. The
	// pipeline notes it and then looks here, so one of the two sees the other.
	if n.journal.Has(journal.KeyOf(call.Caller, call.ID)) || n.forgot(expires, !d.Queued, d.Queued) {
		return false
	}
	if !d.Queued {
		return true
	}
	// A queued request outlasts this start, so its refusal has to as well.
	if time.Until(expires) > config.MaxQueue.Get(n.setup.Load().cfg)+protocol.MaxSkew {
		return false
	}
	if err := n.journal.Bar(strangerKey(digest), d.Expires); err != nil {
		n.log.Error().Err(err).Msg("cannot record a refusal")
		return false
	}
	return true
}

// refused reports whether the request has been disowned.
func (e *envelope) refused() bool {
	return e.node.strangers.has(e.request) || e.contents.Dispatch.Queued && e.node.journal.Has(strangerKey(e.request.Digest()))
}

// Noise is the refusals that take no key to cause. Unbounded, they would let a
// broker fill every node's disk, after which nothing could be audited or run.
type noise struct {
	mu      sync.Mutex
	limit   *rate.Limiter
	omitted int
}

const (
	noiseBurst     = 1000
	noiseEvery     = 10 * time.Second
	maxNoiseReason = 1024
)

// admit reports whether one more is to be heeded and, if so, how many were not
// since the last.
func (n *noise) admit(now time.Time) (omitted int, heeded bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.limit == nil {
		n.limit = rate.NewLimiter(rate.Every(noiseEvery), noiseBurst)
	}
	if !n.limit.AllowN(now, 1) {
		n.omitted++
		return 0, false
	}
	omitted, n.omitted = n.omitted, 0
	return omitted, true
}
