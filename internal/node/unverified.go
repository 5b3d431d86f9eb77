package node

import (
	"sync"
	"time"

	"example.org/muster/internal/config"
	"example.org/muster/internal/node/journal"
	"example.org/muster/internal/wire/protocol"
)

// barredRequests are the requests that the node answered with "denied" because it
// could not verify them. None may run later, even after a key or a CA file has been
// repaired, so each is kept until it expires. Anyone can send such requests, so the set
// is bounded, and a request that does not fit gets no answer.
//
// The sender chooses the expiry. Requests that expire far ahead therefore have a share of
// their own, and cannot take the room of ordinary ones.
type barredRequests struct {
	mu      sync.Mutex
	entries map[protocol.Digest]barredRequest
}

type barredRequest struct {
	expires   time.Time
	longLived bool
}

const (
	// shortLife is the longest time to its expiry for which a request counts as ordinary.
	shortLife = time.Hour
	// maxBarred is the size of each share. It is more than refusalLimiter lets through
	// within shortLife, so ordinary requests always fit.
	maxBarred = logBurst + 2*int(shortLife/logInterval)
)

func (s *barredRequests) add(request protocol.Digest, expires time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries == nil {
		s.entries = map[protocol.Digest]barredRequest{}
	}
	if _, ok := s.entries[request]; ok {
		return true
	}
	now := time.Now()
	added := barredRequest{expires: expires, longLived: expires.Sub(now) > shortLife}
	alike := 0
	for digest, e := range s.entries {
		if now.After(e.expires) {
			delete(s.entries, digest)
		} else if e.longLived == added.longLived {
			alike++
		}
	}
	if alike >= maxBarred {
		return false
	}
	s.entries[request] = added
	return true
}

func (s *barredRequests) has(request protocol.Request) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.entries) == 0 {
		return false
	}
	_, ok := s.entries[request.Digest()]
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
	// A request that expires later than any that the node accepts would hold its place for
	// too long. It could also become valid as time passes, so it gets no answer.
	cfg := n.components.Load().cfg
	if time.Until(expires) > max(config.MaxQueue.Get(cfg), config.MaxTTL.Get(cfg))+protocol.MaxSkew {
		return false
	}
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
