package roster

import (
	"context"
	"errors"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

// Load reads the stored nodes of a standalone broker. In a cluster, Run reads them
// once the store is available.
func (r *Roster) Load(ctx context.Context) error {
	// Decoding a fleet's facts takes seconds, so it runs in parallel. Nothing writes
	// yet, so each key appears once and the order does not matter.
	var decoders errgroup.Group
	decoders.SetLimit(4 * runtime.GOMAXPROCS(0))
	for e, err := range r.records.Scan(ctx, ">", 0) {
		decoders.Go(func() error {
			if err == nil {
				r.applyStored(ctx, e)
			}
			return err
		})
		if err != nil {
			break
		}
	}
	if err := decoders.Wait(); err != nil {
		return err
	}
	// No node can connect before this, so the wait for them starts now.
	r.mu.Lock()
	r.started = time.Now()
	r.startGrace.until = r.started.Add(reconnectGrace)
	r.mu.Unlock()
	return r.finishLoad(ctx)
}

func (r *Roster) watchStore(ctx context.Context) {
	r.records.Watch(ctx, ">", func(e store.Entry[[]byte]) { r.applyStored(ctx, e) }, func(err error) {
		if err == nil && !r.isLoaded() {
			_ = r.finishLoad(ctx) // If this fails, it is retried after the next scan.
		}
	})
}

// applyStored applies a record from the store, unless the node has since declared a
// different registration.
func (r *Roster) applyStored(ctx context.Context, e store.Entry[[]byte]) {
	identity := protocol.Name(e.Key)
	if e.Deleted {
		r.mu.Lock()
		defer r.mu.Unlock()
		if n := r.nodes[identity]; n != nil && len(n.sessions) == 0 {
			r.remove(n)
		} else if n != nil {
			n.stored = protocol.Digest{}
			r.markUnsaved(n)
		}
		return
	}

	var rec record
	if !r.decode(identity, e.Value, &rec) {
		return
	}
	r.mu.Lock()
	missing := r.missingSchemas(&rec.Registration, nil)
	r.mu.Unlock()
	given := map[protocol.Digest][]byte{}
	for _, digest := range missing {
		// An unreadable schema stays missing, and the node is asked to send it again.
		if text, err := r.schemaTexts.GetFixed(ctx, digest.String()); err == nil {
			given[digest] = text.Value
		}
	}

	stored := newRegistration(identity, rec)

	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.node(identity)
	n.stored, n.seen = rec.Digest, max(n.seen, protocol.At(e.Written))
	_, unsaved := r.unsaved[identity]
	reg := n.reg.Load()
	if reg != nil && reg.Digest == rec.Digest && len(given) == 0 {
		return
	}
	if reg == nil || !unsaved && (len(n.sessions) == 0 || n.declaredDigest() == rec.Digest) {
		r.register(n, stored, given)
	}
}

// decode parses a stored record. It only logs a failure, so that one node's bad
// record cannot stop the broker.
func (r *Roster) decode(identity string, data []byte, into *record) bool {
	err := into.decode(data)
	if err != nil {
		r.Log.Error().Err(err).Str("identity", identity).Msg("left out a node whose registration cannot be read")
	}
	return err == nil
}

func (r *Roster) finishLoad(ctx context.Context) error {
	seen, err := r.lastSeen.Get(ctx, lastSeenKey)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.loaded)
	for _, n := range r.nodes {
		n.seen = max(n.seen, seen.Value[n.identity])
		if n.reg.Load() == nil && len(n.sessions) == 0 {
			r.remove(n)
		}
		// In a cluster the other brokers report the nodes that do not come back.
		if savedAt := seen.Value[savedAtName]; r.Cluster == nil && savedAt != 0 && seen.Value[n.identity] == savedAt {
			r.startGrace.nodes = append(r.startGrace.nodes, n)
		}
	}
	return nil
}

// Loaded is closed once the roster has read the stored nodes.
func (r *Roster) Loaded() <-chan struct{} { return r.loaded }

func (r *Roster) isLoaded() bool {
	select {
	case <-r.loaded:
		return true
	default:
		return false
	}
}

// CheckLoaded returns a refusal until the roster has read the stored nodes. Until
// then, that it does not know a node proves nothing.
func (r *Roster) CheckLoaded() error {
	if !r.isLoaded() {
		return &protocol.Refusal{Code: protocol.CodeNoStore, Message: "the broker is reading its roster from the store"}
	}
	return nil
}
