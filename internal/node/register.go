package node

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.org/muster/facts"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/base/version"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/factsource"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// A registrar holds the state of the node's registration with the broker's roster.
type registrar struct {
	changed chan struct{}
	joined  chan struct{}
	once    sync.Once
	last    atomic.Pointer[cachedDigest]
	// conn is the last connection on which the node has registered.
	conn atomic.Pointer[bus.Conn]
	// sending is held while a registration is sent, so that an older one cannot overtake it.
	sending sync.Mutex
}

// A cachedDigest is the digest of the registration that was built from one snapshot of
// facts and one set of agents.
type cachedDigest struct {
	snapshot *factsource.Snapshot
	set      *agentSet
	features []protocol.Feature
	bundle   protocol.BundleStatus
	digest   protocol.Digest
}

// covers reports whether d is the digest of a registration with these parts. d may be nil.
func (d *cachedDigest) covers(
	snapshot *factsource.Snapshot, set *agentSet, features []protocol.Feature, bundle protocol.BundleStatus,
) bool {
	return d != nil && d.snapshot == snapshot && d.set == set && d.bundle == bundle && slices.Equal(d.features, features)
}

// notifyChange makes the node register again.
func (r *registrar) notifyChange() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// awaitJoining waits until the node has registered once, and reports whether it has.
func (n *Node) awaitJoining(ctx context.Context) bool {
	select {
	case <-n.registrar.joined:
		return true
	case <-ctx.Done():
		return false
	}
}

// register registers the node on a new connection, unless it has rejoined there. It registers
// again after each change, until the connection ends.
func (n *Node) register(conn *bus.Conn, rejoined bool) {
	ctx := conn.Context()
	backoff := retry.NewBackoff(time.Second, time.Minute)
	for {
		var err error
		before := n.registrar.last.Load()
		switch {
		case rejoined:
			rejoined = false
		case conn.IsBroker():
			err = n.hello(ctx, conn)
		default:
			err = conn.Flush(ctx)
		}
		var again <-chan time.Time
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			n.log.Error().Err(err).Msg("cannot register with the broker")
			again = time.After(backoff.Next())
		default:
			backoff.Reset()
			n.registrar.conn.Store(conn)
			// Other facts or agents may put the node within a bundle's filter.
			now := n.registrar.last.Load()
			if now != nil && (before == nil || now.snapshot != before.snapshot || now.set != before.set) {
				n.catchUpSoon()
			}
			n.registrar.once.Do(func() { close(n.registrar.joined) })
		}
		select {
		case <-n.registrar.changed:
		case <-again:
		case <-ctx.Done():
			return
		}
		if ctx.Err() != nil {
			// This loop may have consumed a notification that the next connection
			// needs.
			n.registrar.notifyChange()
			return
		}
	}
}

// registerNow returns once the broker has the node's registration, or leaves that to the loop in register.
func (n *Node) registerNow(ctx context.Context) {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn := n.registrar.conn.Load()
	if conn == nil || !conn.IsBroker() || n.hello(ctx, conn) != nil {
		n.registrar.notifyChange()
	}
}

// errFeaturesNotKept reports a broker that predates features.
var errFeaturesNotKept = errors.New("the broker does not keep features")

// hello registers the node with its features or, if the broker would drop them,
// without. The two registrations have different digests, so the broker asks for the
// whole one once it has been upgraded.
func (n *Node) hello(ctx context.Context, conn *bus.Conn) error {
	n.registrar.sending.Lock()
	defer n.registrar.sending.Unlock()
	err := n.sendRegistration(ctx, conn, protocol.Features())
	if errors.Is(err, errFeaturesNotKept) {
		return n.sendRegistration(ctx, conn, nil)
	}
	return err
}

func (n *Node) newHello(conn *bus.Conn) protocol.Hello {
	return protocol.Hello{Instance: n.self.Instance, Instances: n.starts, Connection: conn.ID()}
}

// sendRegistration sends the registration's digest, and then whatever the broker
// says it lacks.
func (n *Node) sendRegistration(ctx context.Context, conn *bus.Conn, features []protocol.Feature) error {
	ask := func(hello protocol.Hello) (protocol.Welcome, error) {
		welcome, err := bus.Ask(ctx, conn, protocol.OpHello, hello)
		if err == nil && len(features) > 0 && !welcome.KeepsFeatures {
			err = errFeaturesNotKept
		}
		return welcome, err
	}
	c := n.components.Load()
	snapshot, set, bundle := c.facts.Current(), c.agents.Load(), c.bundleStatus()
	hello := n.newHello(conn)
	// A node that reconnects unchanged does not need to encode its registration again.
	last := n.registrar.last.Load()
	if last.covers(snapshot, set, features, bundle) {
		hello.Digest = last.digest
		if welcome, err := ask(hello); err != nil || welcome.Done() {
			return err
		}
	}
	registration, schemas, err := c.registration(snapshot, set, features, bundle)
	if err != nil {
		return err
	}
	hello.Digest = protocol.Sum(registration)
	if last != nil && last.bundle != bundle {
		hello.Registration = registration // The broker cannot have it, so this saves a round.
	}
	n.registrar.last.Store(&cachedDigest{snapshot, set, features, bundle, hello.Digest})
	// Three rounds send the digest, the registration and the schemas. The fourth is a
	// spare.
	for range 4 {
		welcome, err := ask(hello)
		if err != nil || welcome.Done() {
			return err
		}
		hello.Registration = registration
		for _, digest := range welcome.NeedSchemas {
			if schema, ok := schemas[digest]; ok {
				hello.Schemas = append(hello.Schemas, schema)
				delete(schemas, digest)
			}
		}
	}
	return errors.New("it keeps asking for what it was sent")
}

// ageLimits returns the limits that checkTime applies, for the node to declare.
func ageLimits(cfg *config.Config) protocol.AgeLimits {
	return protocol.AgeLimits{Declared: true, MaxTTL: config.MaxTTL.Get(cfg), MaxQueue: config.MaxQueue.Get(cfg)}
}

// registration returns the encoded registration, and the schemas that it names. If features is
// nil, it also leaves out the age limits and the bundle, which the same brokers would drop.
func (c *components) registration(
	snapshot *factsource.Snapshot, set *agentSet, features []protocol.Feature, bundle protocol.BundleStatus,
) (json.RawMessage, map[protocol.Digest]json.RawMessage, error) {
	r := protocol.Registration{
		Version: version.Release, Collectives: c.collectives, Facts: snapshot.Facts, Classes: snapshot.Classes,
		Agents: map[string]protocol.Digest{}, Inactive: map[string]string{}, Functions: map[string][]string{},
		Ephemeral: config.Ephemeral.Get(c.cfg), Features: features,
	}
	if features != nil {
		r.AgeLimits, r.Bundle = ageLimits(c.cfg), bundle
	}
	schemas := map[protocol.Digest]json.RawMessage{}
	for name, a := range set.active {
		encoded, err := json.Marshal(a.schema)
		if err != nil {
			return nil, nil, err
		}
		r.Agents[name] = protocol.Sum(encoded)
		schemas[r.Agents[name]] = encoded
	}
	for name, reason := range set.inactive {
		r.Inactive[name] = reason
	}
	for name, f := range set.functions {
		r.Functions[name] = f.Fields
	}
	encoded, err := json.Marshal(r)
	if err != nil || len(encoded) <= textfile.MaxSize {
		return encoded, schemas, err
	}
	// Facts can grow past the limit when they are merged and encoded. Registering
	// without the largest ones keeps the node callable.
	var left []string
	r.Facts, left, err = withoutLargest(r.Facts, len(encoded)-textfile.MaxSize)
	if err != nil {
		return nil, nil, err
	}
	c.node.log.Error().Strs("facts", left[:min(len(left), 10)]).
		Msgf("the facts are past the roster's limit of 16 MiB as JSON, so filters will not find this node by the largest %d", len(left))
	encoded, err = json.Marshal(r)
	return encoded, schemas, err
}

// withoutLargest leaves out top-level facts until their JSON is shorter by excess.
func withoutLargest(all facts.Set, excess int) (kept facts.Set, left []string, err error) {
	values := map[string]json.RawMessage{}
	for name, value := range all.All() {
		values[name], err = json.Marshal(value)
		if err != nil {
			return kept, nil, err
		}
	}
	size := func(name string) int { return len(name) + len(values[name]) }
	names := slices.Sorted(maps.Keys(values))
	slices.SortStableFunc(names, func(a, b string) int { return size(b) - size(a) })
	for _, name := range names {
		if excess <= 0 {
			break
		}
		left, excess = append(left, name), excess-size(name)
		delete(values, name)
	}
	encoded, err := json.Marshal(values)
	if err != nil {
		return kept, nil, err
	}
	err = kept.UnmarshalJSON(encoded)
	return kept, left, err
}
