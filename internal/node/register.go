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

// The registry keeps the broker's roster in step with the node.
type registry struct {
	changed chan struct{}
	joined  chan struct{}
	once    sync.Once
	last    atomic.Pointer[digested]
}

// digested is the digest of the registration that was made from these.
type digested struct {
	snapshot *factsource.Snapshot
	set      *agentSet
	digest   protocol.Digest
}

// announce has the node register again.
func (r *registry) announce() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// register says hello on a new connection, and again after each change.
func (n *Node) register(conn *bus.Conn) {
	ctx := conn.Context()
	backoff := retry.NewBackoff(time.Second, time.Minute)
	for {
		var err error
		if conn.IsBroker() {
			err = n.hello(ctx, conn)
		} else {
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
			n.registry.once.Do(func() { close(n.registry.joined) })
		}
		select {
		case <-n.registry.changed:
		case <-again:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			n.registry.announce() // In case this took what the next connection waits for.
			return
		}
	}
}

func (n *Node) hello(ctx context.Context, conn *bus.Conn) error {
	s := n.setup.Load()
	snapshot, set := s.facts.Current(), s.agents.Load()
	hello := protocol.Hello{Instance: n.self.Instance, Connection: conn.ID()}
	// Coming back unchanged, a node has nothing to encode.
	if last := n.registry.last.Load(); last != nil && last.snapshot == snapshot && last.set == set {
		hello.Digest = last.digest
		if welcome, err := bus.Ask(ctx, conn, protocol.OpHello, hello); err != nil || welcome.Done() {
			return err
		}
	}
	registration, schemas, err := s.registration(snapshot, set)
	if err != nil {
		return err
	}
	hello.Digest = protocol.Sum(registration)
	n.registry.last.Store(&digested{snapshot, set, hello.Digest})
	// The digest, then the registration, then the schemas; and one to spare.
	for range 4 {
		welcome, err := bus.Ask(ctx, conn, protocol.OpHello, hello)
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

// registration returns the encoded registration, and the schemas that it names.
func (s *setup) registration(snapshot *factsource.Snapshot, set *agentSet) (json.RawMessage, map[protocol.Digest]json.RawMessage, error) {
	r := protocol.Registration{
		Version: version.Release, Collectives: s.collectives, Facts: snapshot.Facts, Classes: snapshot.Classes,
		Agents: map[string]protocol.Digest{}, Inactive: map[string]string{}, Functions: map[string][]string{},
		Ephemeral: config.Ephemeral.Get(s.cfg),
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
	// Facts grow when they are merged and encoded. A node that the roster knows
	// in part is better than one that cannot be called at all.
	var left []string
	if r.Facts, left, err = withoutLargest(r.Facts, len(encoded)-textfile.MaxSize); err != nil {
		return nil, nil, err
	}
	s.node.log.Error().Strs("facts", left[:min(len(left), 10)]).
		Msgf("the facts are past the roster's limit of 16 MiB as JSON, so filters will not find this node by the largest %d", len(left))
	encoded, err = json.Marshal(r)
	return encoded, schemas, err
}

// withoutLargest leaves out top-level facts until their JSON is shorter by excess.
func withoutLargest(all facts.Set, excess int) (kept facts.Set, left []string, err error) {
	values := map[string]json.RawMessage{}
	for name, value := range all.All() {
		if values[name], err = json.Marshal(value); err != nil {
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
