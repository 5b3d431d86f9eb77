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

// What one node may send for long, and at once. An honest node stays far below.
const (
	messageRate, messageBurst = 2000, 20_000
	byteRate, byteBurst       = 128 << 20, 1 << 30
	// Registrations are parsed and stored, so their bytes have a limit of their own.
	helloRate, helloBurst = 1 << 20, 3 * protocol.MaxHello
	minHello              = 16 << 10

	// barFor is how long a node that was disconnected for misbehaving stays out.
	barFor = 30 * time.Second
)

// A guard disconnects nodes and joiners that flood the broker, or send what no
// honest one would. Callers are left alone: they are trusted with far more.
type guard struct {
	door *door
	log  zerolog.Logger

	mu    sync.Mutex
	peers map[protocol.Peer]*conduct
}

type conduct struct {
	messages, bytes, hellos *rate.Limiter
	barred                  time.Time // Until when.
}

func newGuard(d *door, log zerolog.Logger) *guard {
	return &guard{door: d, log: log, peers: map[protocol.Peer]*conduct{}}
}

func (g *guard) conduct(p protocol.Peer) *conduct {
	c := g.peers[p]
	if c == nil {
		c = &conduct{
			messages: rate.NewLimiter(messageRate, messageBurst),
			bytes:    rate.NewLimiter(byteRate, byteBurst),
			hellos:   rate.NewLimiter(helloRate, helloBurst),
		}
		g.peers[p] = c
	}
	return c
}

// Allow counts a message, and reports whether it should be looked at.
func (g *guard) Allow(p protocol.Peer, size int) bool {
	return g.allow(p, func(c *conduct, now time.Time) bool { return c.messages.AllowN(now, 1) && c.bytes.AllowN(now, size) })
}

func (g *guard) allowHello(p protocol.Peer, size int) bool {
	return g.allow(p, func(c *conduct, now time.Time) bool { return c.hellos.AllowN(now, max(size, minHello)) })
}

func (g *guard) allow(p protocol.Peer, within func(*conduct, time.Time) bool) bool {
	if p.Kind == protocol.KindCaller {
		return true
	}
	g.mu.Lock()
	c, now := g.conduct(p), time.Now()
	barred := now.Before(c.barred)
	g.mu.Unlock()
	if !barred && !within(c, now) {
		g.Expel(p, errors.New("it sends more than any node needs to"))
		return false
	}
	return !barred
}

// Expel disconnects a peer, and keeps it out for a while.
func (g *guard) Expel(p protocol.Peer, why error) {
	if p.Kind == protocol.KindCaller {
		return
	}
	g.mu.Lock()
	c, now := g.conduct(p), time.Now()
	again := now.Before(c.barred)
	if !again {
		c.barred = now.Add(barFor)
	}
	g.mu.Unlock()
	if !again && g.door.disconnectIf(func(grant access.Grant) bool { return grant.Peer == p }) > 0 {
		g.log.Warn().Err(why).Str(string(p.Kind), p.Name).Stringer("for", barFor).Msg("disconnected for misbehaving")
	}
}

func (g *guard) barred(p protocol.Peer) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	c := g.peers[p]
	return c != nil && time.Now().Before(c.barred)
}

// tidy forgets the peers that have been quiet.
func (g *guard) tidy() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for p, c := range g.peers {
		if time.Now().After(c.barred) && c.messages.Tokens() >= messageBurst && c.bytes.Tokens() >= byteBurst && c.hellos.Tokens() >= helloBurst {
			delete(g.peers, p)
		}
	}
}
