package fleettest

import (
	"bytes"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"
)

// A Direction selects one or both ways through a Link.
type Direction int

// Upstream is from the host that dials to the server, and Downstream is the way back.
const (
	Upstream Direction = 1 << iota
	Downstream
	BothWays = Upstream | Downstream
)

const (
	// linkSegment is the most that a Link reads and delivers at once.
	linkSegment = 8 << 10
	// linkSegments is how many segments may be in transit each way on one connection.
	// Beyond that and the sockets' buffers, the sender's writes block.
	linkSegments = 32
	// These are the same for a wide link.
	wideSegment, wideSegments = 64 << 10, 4096
)

// A Link is a loopback proxy that carries one host's connections. A test can cut it,
// stall it, delay it and limit its rate. It is safe for concurrent use.
type Link struct {
	t testing.TB

	mu       sync.Mutex
	changed  *sync.Cond // It is signalled when a stall ends or connections are dropped.
	conns    map[net.Conn]bool
	accepted int
	cut      bool
	stalled  Direction
	delay    time.Duration
	rate     int
	wide     bool
	// handshakes is true if a new connection waits for TCP's handshake.
	handshakes bool
	// crossings is the highest count of any segment that was delivered downstream.
	crossings int
	up, down  traffic
}

// traffic is the state of one direction, which all of a link's connections share.
type traffic struct {
	received, delivered int
	// busyUntil is when the bytes so far have passed at the link's rate.
	busyUntil time.Time
}

type segment struct {
	data []byte
	read time.Time
	// crossings is the length of the longest chain of segments that ends with this one, in which
	// each was sent after the one before it had been delivered.
	crossings int
}

// A hop is one direction of a connection.
type hop struct {
	from, to  net.Conn
	direction Direction
	traffic   *traffic
	// opens is when the sender may first send.
	opens            time.Time
	sender, receiver *endpoint
}

// An endpoint is the state of one end of a connection. The link's lock guards it.
type endpoint struct {
	crossings int // The highest count of any segment that it was delivered.
	closed    bool
}

// NewLink returns an unimpaired link that leads nowhere yet: see Forward.
func NewLink(t testing.TB) *Link {
	l := &Link{t: t, conns: map[net.Conn]bool{}}
	l.changed = sync.NewCond(&l.mu)
	t.Cleanup(l.Cut)
	return l
}

// Link makes a node's or a user's configuration file reach the broker through a new
// link. For a cluster, give the brokers' ports. Call it before the process starts.
func (f *Fleet) Link(configFile string, ports ...string) *Link {
	f.t.Helper()
	var addresses []string
	for _, port := range ports {
		addresses = append(addresses, "127.0.0.1:"+port)
	}
	if len(addresses) == 0 {
		addresses = []string{f.Address()}
	}
	l := NewLink(f.t)
	for i, address := range addresses {
		f.Append(configFile,
			fmt.Sprintf("plugin.nats.pool.%d.host = 127.0.0.1", i+1),
			fmt.Sprintf("plugin.nats.pool.%d.port = %d", i+1, l.Forward(address)))
	}
	return l
}

// LinkedUser copies the configuration of f.User to one with the given name, which
// reaches the broker through a new link. Set f.User to that name to use it.
func (f *Fleet) LinkedUser(name string, ports ...string) *Link {
	f.t.Helper()
	f.Append(f.UserConfig(name), Read(f.t, f.UserConfig(f.User)))
	return f.Link(f.UserConfig(name), ports...)
}

// Forward returns a loopback port that leads to address.
func (l *Link) Forward(address string) (port int) {
	l.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(l.t, err)
	l.t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go l.carry(near, address)
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

// Cut drops the link's connections, with the bytes in transit, and refuses new
// connections until Restore.
func (l *Link) Cut() {
	l.change(func() {
		l.cut = true
		for conn := range l.conns {
			conn.Close()
		}
		clear(l.conns)
	})
}

// CutOne drops one of the link's connections, if it has any.
func (l *Link) CutOne() {
	l.change(func() {
		for conn := range l.conns {
			conn.Close()
			return
		}
	})
}

// Stall holds the bytes that travel in a direction until Restore. Connections stay open.
func (l *Link) Stall(d Direction) { l.change(func() { l.stalled |= d }) }

// Restore ends a cut or a stall. The bytes that a stall held are delivered.
func (l *Link) Restore() { l.change(func() { l.cut, l.stalled = false, 0 }) }

// SetDelay delays each direction, so a round trip takes twice as much longer.
func (l *Link) SetDelay(delay time.Duration) { l.change(func() { l.delay = delay }) }

// SetRate limits each direction to some bytes a second. Zero means no limit.
func (l *Link) SetRate(bytesPerSecond int) { l.change(func() { l.rate = bytesPerSecond }) }

// Widen lets each later connection have tens of megabytes in transit, as a fast link over a
// long distance does. Without it, a delay also limits the rate, to 256 KiB for each delay.
func (l *Link) Widen() { l.change(func() { l.wide = true }) }

// DelayHandshakes makes each later connection pay for TCP's handshake, which on loopback takes no
// time. The host that dials can send after two delays, and the server can after three.
func (l *Link) DelayHandshakes() { l.change(func() { l.handshakes = true }) }

// RoundTrips returns the most round trips that one connection has made one after another, since
// the last call. It counts the order of the segments and not their times, and includes TCP's handshake.
// The count is never too low. It is too high if an end takes longer than a round trip to answer,
// while other messages pass.
func (l *Link) RoundTrips() (count int) {
	l.change(func() { count, l.crossings = l.crossings/2, 0 })
	return count
}

// Delivered returns how many bytes have left the link in a direction.
func (l *Link) Delivered(d Direction) int {
	return l.sum(d, func(t *traffic) int { return t.delivered })
}

// Received returns how many bytes have entered the link in a direction. It includes
// those that a stall holds and those that a cut dropped.
func (l *Link) Received(d Direction) int {
	return l.sum(d, func(t *traffic) int { return t.received })
}

// Connections returns how many connections the link has carried, open or closed.
func (l *Link) Connections() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.accepted
}

func (l *Link) sum(d Direction, count func(*traffic) int) (total int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if d&Upstream != 0 {
		total += count(&l.up)
	}
	if d&Downstream != 0 {
		total += count(&l.down)
	}
	return total
}

func (l *Link) change(apply func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	apply()
	l.changed.Broadcast()
}

// carry relays one connection until both directions have ended.
func (l *Link) carry(near net.Conn, address string) {
	defer near.Close()
	far, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer far.Close()
	// TCP's handshake ends with its second segment for the host that dials, and its third for the server.
	atNear, atFar := endpoint{crossings: 2}, endpoint{crossings: 3}
	up := hop{from: near, to: far, direction: Upstream, traffic: &l.up, sender: &atNear, receiver: &atFar}
	down := hop{from: far, to: near, direction: Downstream, traffic: &l.down, sender: &atFar, receiver: &atNear}
	var refused bool
	l.change(func() {
		if l.handshakes {
			up.opens, down.opens = time.Now().Add(2*l.delay), time.Now().Add(3*l.delay)
		}
		refused = l.cut
		if !refused {
			l.conns[near], l.conns[far] = true, true
			l.accepted++
		}
	})
	if refused {
		return
	}
	var relays sync.WaitGroup
	relays.Go(func() { l.relay(up) })
	relays.Go(func() { l.relay(down) })
	relays.Wait()
	l.change(func() {
		delete(l.conns, near)
		delete(l.conns, far)
	})
}

// relay copies one direction. What a sender wrote before it closed is still delivered.
func (l *Link) relay(h hop) {
	from, to, d, t := h.from, h.to, h.direction, h.traffic
	size, count := linkSegment, linkSegments
	l.change(func() {
		if l.wide {
			size, count = wideSegment, wideSegments
		}
	})
	inTransit := make(chan segment, count)
	go func() {
		defer close(inTransit)
		time.Sleep(time.Until(h.opens))
		buf := make([]byte, size)
		for {
			n, err := from.Read(buf)
			if err != nil {
				l.change(func() { h.sender.closed = true })
				return
			}
			s := segment{data: bytes.Clone(buf[:n]), read: time.Now()}
			l.change(func() {
				t.received += n
				s.crossings = h.sender.crossings + 1
			})
			inTransit <- s
		}
	}()
	open := true
	for s := range inTransit {
		if !open {
			continue
		}
		time.Sleep(time.Until(l.arrival(s, t)))
		if open = l.awaitFlow(to, d); open {
			l.change(func() {
				h.receiver.crossings = max(h.receiver.crossings, s.crossings)
				if d == Downstream && !h.receiver.closed {
					l.crossings = max(l.crossings, s.crossings)
				}
			})
			// A receiver that has closed loses the bytes, and the other direction then ends.
			n, _ := to.Write(s.data)
			l.change(func() { t.delivered += n })
		}
	}
	if l.awaitFlow(to, d) {
		to.Close()
	}
}

// arrival reserves the link for a segment, and returns when the segment is due.
func (l *Link) arrival(s segment, t *traffic) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.rate == 0 {
		return s.read.Add(l.delay)
	}
	// A segment that was held up does not make up for the lost time.
	start := time.Now().Add(-l.delay - 10*time.Millisecond)
	for _, earliest := range []time.Time{s.read, t.busyUntil} {
		if earliest.After(start) {
			start = earliest
		}
	}
	t.busyUntil = start.Add(time.Duration(len(s.data)) * time.Second / time.Duration(l.rate))
	return t.busyUntil.Add(l.delay)
}

// awaitFlow waits out a stall, and reports whether the connection has not been cut.
func (l *Link) awaitFlow(conn net.Conn, d Direction) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.stalled&d != 0 && l.conns[conn] {
		l.changed.Wait()
	}
	return l.conns[conn]
}
