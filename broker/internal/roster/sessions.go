package roster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"example.org/muster/internal/wire/protocol"
)

// A session is a connection on which a node has registered.
type session struct {
	Identity   string          `json:"identity"`
	Instance   string          `json:"instance"`
	Connection uint64          `json:"connection"`
	Address    string          `json:"address"`
	Since      protocol.Millis `json:"since"`
	Digest     protocol.Digest `json:"digest"`

	via      *peer  // Nil on this broker.
	attached uint64 // The roster's count of changes when it added this session.
}

// onConnection matches the session on one connection to a broker. A nil broker
// means this one.
func onConnection(broker *peer, id uint64) func(session) bool {
	return func(s session) bool { return s.via == broker && s.Connection == id }
}

// A Connection is an authenticated connection of a node.
type Connection struct {
	protocol.Target
	ID      uint64
	Address string
	// Open reports whether it is still open. It turns false before Leave is called.
	Open func() bool
}

// Hello registers a node. An error that wraps ErrMalformed is the node's fault.
func (r *Roster) Hello(c Connection, h *protocol.Hello) (protocol.Welcome, error) {
	var (
		reg   *registration
		given map[protocol.Digest][]byte
	)
	if len(h.Registration) > 0 {
		rec, schemas, err := parseHello(h)
		if err != nil {
			return protocol.Welcome{}, err
		}
		reg, given = newRegistration(c.Identity, rec), schemas
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	var known *registration
	if n := r.nodes[c.Identity]; n != nil {
		known = n.reg.Load()
	}
	if reg == nil {
		reg = known
		if reg == nil || reg.Digest != h.Digest {
			return protocol.Welcome{NeedRegistration: true}, nil
		}
	}
	if missing := r.missingSchemas(&reg.Registration, given); missing != nil {
		// An incomplete hello changes nothing, so the node must send all of it again.
		return protocol.Welcome{NeedRegistration: true, NeedSchemas: missing}, nil
	}
	if size := r.schemaSize(&reg.Registration, given); size > maxSchemas {
		return protocol.Welcome{}, fmt.Errorf("%w: its schemas have %d bytes together, and the limit is %d",
			ErrMalformed, size, maxSchemas)
	}
	if !c.Open() {
		return protocol.Welcome{}, nil
	}

	arrival := r.arrivalOf(c.Identity)
	n := r.connectedNode(c.Identity)
	r.register(n, reg, given)
	if n.stored != reg.Digest {
		r.markUnsaved(n)
	}
	s := session{
		Identity:   c.Identity,
		Instance:   c.Instance,
		Connection: c.ID,
		Address:    c.Address,
		Since:      protocol.At(time.Now()),
		Digest:     reg.Digest,
	}
	r.local[c.ID] = n
	if r.attach(n, &s) {
		r.Announce(protocol.Event{Time: s.Since, Type: "joined", Identity: n.identity, Arrival: arrival})
	}
	if instances := n.instances(); len(instances) > 1 {
		r.Log.Warn().
			Str("identity", n.identity).
			Strs("addresses", n.addresses()).
			Msg("several live nodes have one identity")
	}
	r.queueChange(change{Session: s})
	return protocol.Welcome{}, nil
}

// arrivalOf says whether a node that is joining is new. Until the stored nodes are read, that the
// roster lacks it proves nothing.
func (r *Roster) arrivalOf(identity string) protocol.Arrival {
	switch {
	case r.nodes[identity] != nil:
		return protocol.ArrivalReturn
	case r.isLoaded():
		return protocol.ArrivalFirst
	}
	return ""
}

// Leave notes that a connection has closed.
func (r *Roster) Leave(connection uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.local[connection]
	if n == nil {
		return
	}
	delete(r.local, connection)
	r.queueChange(change{Session: session{Identity: n.identity, Connection: connection}, Left: true})
	if r.detach(n, onConnection(nil, connection)) {
		r.announce("left", n)
		r.removeIfUnlisted(n)
	}
}

// attach adds or renews a session, and reports whether the node was down.
func (r *Roster) attach(n *node, s *session) (joined bool) {
	if i := slices.IndexFunc(n.sessions, onConnection(s.via, s.Connection)); i >= 0 {
		s.Since, s.attached = n.sessions[i].Since, n.sessions[i].attached
		n.sessions[i] = *s
		return false
	}
	joined = len(n.sessions) == 0
	// An instance has only one connection, so its earlier session at the same broker
	// is stale.
	n.sessions = slices.DeleteFunc(n.sessions,
		func(o session) bool { return o.via == s.via && o.Instance == s.Instance })
	r.changes++
	s.attached = r.changes
	n.sessions = append(n.sessions, *s)
	slices.SortStableFunc(n.sessions, func(a, b session) int { return cmp.Compare(a.Since, b.Since) })
	r.noteReturn(n)
	return joined
}

// detach removes sessions, and reports whether that made the node down.
func (r *Roster) detach(n *node, gone func(session) bool) (left bool) {
	before := len(n.sessions)
	n.sessions = slices.DeleteFunc(n.sessions, gone)
	if len(n.sessions) == before {
		return false
	}
	r.changes++
	n.seen, r.lastSeenDirty = protocol.At(time.Now()), true
	return len(n.sessions) == 0
}

// removeIfUnlisted removes a disconnected node that should not be listed as down,
// because it is ephemeral or has no registration.
func (r *Roster) removeIfUnlisted(n *node) {
	if reg := n.reg.Load(); reg != nil && reg.Registration.Ephemeral || reg == nil && r.isLoaded() {
		r.remove(n)
	}
}

// instances lists the distinct live instances, in the order of their latest sessions.
func (n *node) instances() (list []string) {
	for _, s := range slices.Backward(n.sessions) {
		if !slices.Contains(list, s.Instance) {
			list = append(list, s.Instance)
		}
	}
	slices.Reverse(list)
	return list
}

func (n *node) addresses() (list []string) {
	for _, s := range n.sessions {
		list = append(list, s.Address)
	}
	return list
}
