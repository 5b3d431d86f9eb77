package node

import (
	"maps"
	"sync"
	"time"

	"example.org/muster/internal/config"
	"example.org/muster/internal/node/journal"
	"example.org/muster/internal/wire/protocol"
)

// barredRequests are the requests that the node answered with "denied" because it
// could not verify them. None may run later, even after a key or a CA file has been
// repaired. Anyone can send such requests, so the set is bounded. When it is full,
// they get no answer.
type barredRequests struct {
	mu      sync.Mutex
	expires map[protocol.Digest]time.Time
}

const maxBarred = 1024

func (s *barredRequests) add(request protocol.Digest, expires time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.expires == nil {
		s.expires = map[protocol.Digest]time.Time{}
	}
	now := time.Now()
	maps.DeleteFunc(s.expires, func(_ protocol.Digest, at time.Time) bool { return now.After(at) })
	if len(s.expires) >= maxBarred {
		return false
	}
	s.expires[request] = expires
	return true
}

func (s *barredRequests) has(request protocol.Request) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.expires) == 0 {
		return false
	}
	_, ok := s.expires[request.Digest()]
	return ok
}

// barredKey returns the journal key of a barred request. It has an empty caller, so it
// cannot equal the key of a verified request.
func barredKey(request protocol.Digest) journal.Key { return journal.KeyOf("", request.String()) }

// bar makes sure that the unverified request with the given digest has never run and
// never will. The caller may be told "denied" only if bar returns true.
func (in *natsRequest) bar(digest protocol.Digest) bool {
	n, call, d := in.node, &in.contents.Call, &in.contents.Dispatch
	expires := d.Expires.Time()
	if in.err != nil || !in.request.Addresses(d, n.self) || !n.barred.add(digest, expires) {
		return false
	}
	// The request may have run before its caller's certificate was revoked or expired.
	// The pipeline marks a request as seen and then checks the barred set, and this
	// function works in the opposite order. So at least one notices the other.
	if n.journal.Has(journal.KeyOf(call.Caller, call.ID)) || n.mayBePruned(expires, !d.Queued, d.Queued) {
		return false
	}
	if !d.Queued {
		return true
	}
	// A queued request stays valid after a restart, so its refusal is stored on disk.
	if time.Until(expires) > config.MaxQueue.Get(n.components.Load().cfg)+protocol.MaxSkew {
		return false
	}
	if err := n.journal.Block(barredKey(digest), d.Expires); err != nil {
		n.log.Error().Err(err).Msg("cannot record a refusal")
		return false
	}
	return true
}

// refused reports whether the request has been barred.
func (in *natsRequest) refused() bool {
	return in.node.barred.has(in.request) ||
		in.contents.Dispatch.Queued && in.node.journal.Has(barredKey(in.request.Digest()))
}
