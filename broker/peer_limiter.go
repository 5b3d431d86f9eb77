package broker

import (
	"errors"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/time/rate"

	"example.org/muster/broker/internal/access"
	"example.org/muster/internal/wire/protocol"
)

// These are the sustained rate and the burst that one node may send. A working node
// stays far below them.
const (
	messageRate, messageBurst = 2000, 20_000
	byteRate, byteBurst       = protocol.NodeByteRate, protocol.NodeByteBurst
	// Registrations are parsed and stored, so their bytes have a limit of their own.
	helloRate, helloBurst = 1 << 20, 3 * protocol.MaxHello
	minHelloCost          = 16 << 10

	// banDuration is how long a node that was disconnected for misbehaving cannot
	// log in.
	banDuration = 30 * time.Second
)

// A peerLimiter disconnects and temporarily bans nodes and joining hosts that
// exceed a rate limit or send malformed messages. It does not limit callers, who
// are trusted with far more.
type peerLimiter struct {
	auth *authenticator
	log  zerolog.Logger

	mu    sync.Mutex
	peers map[protocol.Peer]*peerLimits
}

// peerLimits holds one peer's rate limiters and the end of its ban.
type peerLimits struct {
	messages, bytes, hellos *rate.Limiter
	bannedUntil             time.Time
}

func newPeerLimiter(auth *authenticator, log zerolog.Logger) *peerLimiter {
	return &peerLimiter{auth: auth, log: log, peers: map[protocol.Peer]*peerLimits{}}
}

func (l *peerLimiter) limitsOf(p protocol.Peer) *peerLimits {
	c := l.peers[p]
	if c == nil {
		c = &peerLimits{
			messages: rate.NewLimiter(messageRate, messageBurst),
			bytes:    rate.NewLimiter(byteRate, byteBurst),
			hellos:   rate.NewLimiter(helloRate, helloBurst),
		}
		l.peers[p] = c
	}
	return c
}

// Allow counts a message against its sender's limits, and reports whether to
// process it.
func (l *peerLimiter) Allow(p protocol.Peer, size int) bool {
	return l.allow(p, func(c *peerLimits, now time.Time) bool {
		return c.messages.AllowN(now, 1) && c.bytes.AllowN(now, size)
	})
}

func (l *peerLimiter) allowHello(p protocol.Peer, size int) bool {
	return l.allow(p, func(c *peerLimits, now time.Time) bool { return c.hellos.AllowN(now, max(size, minHelloCost)) })
}

func (l *peerLimiter) allow(p protocol.Peer, within func(*peerLimits, time.Time) bool) bool {
	if p.Kind == protocol.KindCaller {
		return true
	}
	l.mu.Lock()
	c, now := l.limitsOf(p), time.Now()
	banned := now.Before(c.bannedUntil)
	l.mu.Unlock()
	if !banned && !within(c, now) {
		l.Expel(p, errors.New("it sends more than any node needs to"))
		return false
	}
	return !banned
}

// Expel bans a peer for banDuration, and closes any connections that it still has.
func (l *peerLimiter) Expel(p protocol.Peer, why error) {
	if p.Kind == protocol.KindCaller {
		return
	}
	l.mu.Lock()
	c, now := l.limitsOf(p), time.Now()
	again := now.Before(c.bannedUntil)
	if !again {
		c.bannedUntil = now.Add(banDuration)
	}
	l.mu.Unlock()
	if again {
		return
	}
	l.auth.disconnectIf(func(grant access.Grant) bool { return grant.Peer == p })
	l.log.Warn().
		Err(why).
		Str(string(p.Kind), p.Name).
		Stringer("for", banDuration).
		Msg("disconnected for misbehaving")
}

func (l *peerLimiter) banned(p protocol.Peer) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.peers[p]
	return c != nil && time.Now().Before(c.bannedUntil)
}

// forgetIdlePeers drops the state of peers that are not banned and whose rate
// limiters have refilled.
func (l *peerLimiter) forgetIdlePeers() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for p, c := range l.peers {
		idle := c.messages.Tokens() >= messageBurst && c.bytes.Tokens() >= byteBurst && c.hellos.Tokens() >= helloBurst
		if idle && time.Now().After(c.bannedUntil) {
			delete(l.peers, p)
		}
	}
}
