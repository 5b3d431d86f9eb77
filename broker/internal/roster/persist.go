package roster

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

// sightings says when each node was last connected. It is one value for the
// whole fleet, so that connecting and disconnecting cost no write each.
type sightings map[string]protocol.Millis

const (
	sightingsKey = "all"
	// Sightings are stored at the next sweep after a node leaves, and otherwise
	// this often.
	sightEvery = 10 * time.Minute
	sweepEvery = 30 * time.Second
	// spareSchemas keeps a schema whose node's record may be about to follow.
	spareSchemas = 5 * time.Minute
)

// Load reads the stored nodes. In a cluster Run does that instead, whenever the
// store allows.
func (r *Roster) Load(ctx context.Context) error {
	// Decoding a fleet's facts takes seconds. Nothing writes yet, so each key
	// comes once and the order is free.
	var decoders errgroup.Group
	decoders.SetLimit(4 * runtime.GOMAXPROCS(0))
	for e, err := range r.records.Scan(ctx, ">", 0) {
		decoders.Go(func() error {
			if err == nil {
				r.adopt(ctx, e)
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
	r.awaited[0].until = r.started.Add(awaitFor)
	for _, n := range r.nodes {
		n.awaited = r.awaited[0].until
	}
	r.mu.Unlock()
	return r.finishLoad(ctx)
}

func (r *Roster) follow(ctx context.Context) {
	r.records.Watch(ctx, ">", func(e store.Entry[[]byte]) { r.adopt(ctx, e) }, func(err error) {
		if err == nil && !r.isLoaded() {
			_ = r.finishLoad(ctx) // Tried again after the next look.
		}
	})
}

// adopt applies a stored record. What a connected node declared counts for more.
func (r *Roster) adopt(ctx context.Context, e store.Entry[[]byte]) {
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
	missing := r.missing(&rec.Registration, nil)
	r.mu.Unlock()
	given := map[protocol.Digest][]byte{}
	for _, digest := range missing {
		// One that cannot be read stays missing, and its node is asked for it.
		if text, err := r.texts.GetFixed(ctx, digest.String()); err == nil {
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
	if reg == nil || !unsaved && (len(n.sessions) == 0 || n.wanted() == rec.Digest) {
		r.register(n, stored, given)
	}
}

// decode only logs a failure, so that no one node's record can stop a broker.
func (r *Roster) decode(identity string, data []byte, into *record) bool {
	err := into.decode(data)
	if err != nil {
		r.Log.Error().Err(err).Str("identity", identity).Msg("left out a node whose registration cannot be read")
	}
	return err == nil
}

func (r *Roster) finishLoad(ctx context.Context) error {
	seen, err := r.lastSeen.Get(ctx, sightingsKey)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.loaded)
	for _, n := range r.nodes {
		if n.seen = max(n.seen, seen.Value[n.identity]); n.reg.Load() == nil && len(n.sessions) == 0 {
			r.remove(n)
		}
	}
	return nil
}

func (r *Roster) markUnsaved(n *node) {
	if reg := n.reg.Load(); reg != nil && (n.stored != protocol.Digest{} || !reg.Registration.Ephemeral) {
		r.unsaved[n.identity] = struct{}{}
		signal(r.wake)
	}
}

func (r *Roster) keepSaving(ctx context.Context) {
	var again <-chan time.Time
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		case <-again:
		}
		err := r.save(ctx)
		if again = nil; err != nil {
			if again = time.After(time.Second); !failing && ctx.Err() == nil && r.isLoaded() {
				r.Log.Warn().Err(err).Msg("registrations are kept in memory until they can be stored")
			}
		}
		failing = err != nil
	}
}

func (r *Roster) save(ctx context.Context) error {
	if err := r.Store.Check(); err != nil {
		return err
	}
	r.mu.Lock()
	identities := slices.Collect(maps.Keys(r.unsaved))
	texts := map[protocol.Digest][]byte{}
	for digest, s := range r.schemas {
		if !s.stored && s.text != nil {
			texts[digest] = s.text
		}
	}
	r.mu.Unlock()
	for digest, text := range texts {
		if _, err := r.texts.Create(ctx, digest.String(), text); err != nil && !errors.Is(err, store.ErrConflict) {
			return err
		}
		r.mu.Lock()
		if s := r.schemas[digest]; s != nil {
			s.stored = true
		}
		r.mu.Unlock()
	}
	writes, ctx := errgroup.WithContext(ctx)
	writes.SetLimit(4)
	for _, identity := range identities {
		writes.Go(func() error { return r.saveNode(ctx, identity) })
	}
	return writes.Wait()
}

func (r *Roster) saveNode(ctx context.Context, identity string) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	current := func() (*node, *registration) {
		if n := r.nodes[identity]; n != nil {
			return n, n.reg.Load()
		}
		return nil, nil
	}
	r.mu.Lock()
	_, reg := current()
	r.mu.Unlock()
	var stored protocol.Digest
	if reg != nil && !reg.Registration.Ephemeral {
		stored = reg.Digest
		_, err = r.records.Put(ctx, protocol.Token(identity), reg.encode())
	} else {
		err = r.records.Delete(ctx, protocol.Token(identity))
	}
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	n, now := current()
	if n != nil {
		n.stored = stored
	}
	if now == reg {
		delete(r.unsaved, identity)
	} else {
		r.unsaved[identity] = struct{}{}
		signal(r.wake)
	}
	return nil
}

// Flush stores what has not been yet. It is for a broker that is stopping, once
// Run has returned.
func (r *Roster) Flush(ctx context.Context) error {
	if err := r.Store.Check(); err != nil {
		return nil //nolint:nilerr // Nodes register again, with whichever broker they reach.
	}
	return errors.Join(r.save(ctx), r.saveSightings(ctx))
}

func (r *Roster) saveSightings(ctx context.Context) error {
	r.mu.Lock()
	now, seen := protocol.At(time.Now()), make(sightings, len(r.nodes))
	for identity, n := range r.nodes {
		if reg := n.reg.Load(); reg != nil && reg.Registration.Ephemeral {
			continue
		}
		if seen[identity] = n.seen; len(n.sessions) > 0 {
			seen[identity] = now
		}
	}
	r.left = false
	r.mu.Unlock()
	if !r.isLoaded() {
		return nil
	}
	_, err := r.lastSeen.Put(ctx, sightingsKey, seen)
	return err
}

func (r *Roster) keepSweeping(ctx context.Context) {
	every := sweepEvery
	if r.ForgetAfter > 0 {
		every = min(every, max(r.ForgetAfter/2, time.Second))
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for sighted := r.started; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := r.lockCurrent()
		due, first := r.left || now.Sub(sighted) > sightEvery, r.first()
		var old []string
		for identity, n := range r.nodes {
			if r.ForgetAfter > 0 && len(n.sessions) == 0 && !n.isAwaited(now) && now.Sub(n.seen.Time()) > r.ForgetAfter {
				old = append(old, identity)
			}
		}
		r.mu.Unlock()
		if !r.isLoaded() || r.Store.Check() != nil {
			continue
		}
		if r.readMissingSchemas(ctx); !first {
			continue
		}
		_, err := r.Forget(ctx, old)
		if err == nil && due {
			sighted, err = now, r.saveSightings(ctx)
		}
		if err = errors.Join(err, r.dropUnusedSchemas(ctx)); err != nil && ctx.Err() == nil {
			r.Log.Warn().Err(err).Msg("cannot tidy the stored roster")
		}
	}
}

// readMissingSchemas tries again for those that adopt could not read.
func (r *Roster) readMissingSchemas(ctx context.Context) {
	r.mu.Lock()
	missing := maps.Clone(r.schemas)
	maps.DeleteFunc(missing, func(_ protocol.Digest, s *schema) bool { return s.text != nil })
	r.mu.Unlock()
	for digest, s := range missing {
		if e, err := r.texts.GetFixed(ctx, digest.String()); err == nil {
			r.mu.Lock()
			s.text = e.Value
			r.mu.Unlock()
		}
	}
}

func (r *Roster) dropUnusedSchemas(ctx context.Context) error {
	keys, err := r.texts.Keys(ctx, ">")
	if err != nil {
		return err
	}
	for _, key := range keys {
		var digest protocol.Digest
		if err := digest.UnmarshalText([]byte(key)); err != nil {
			return err
		}
		r.mu.Lock()
		used := r.schemas[digest] != nil
		r.mu.Unlock()
		if used {
			continue
		}
		if e, err := r.texts.Get(ctx, key); err == nil && time.Since(e.Written) > spareSchemas {
			if err := r.texts.Delete(ctx, key); err != nil {
				return err
			}
		}
	}
	return nil
}

// Forget removes those of the named nodes that are down.
func (r *Roster) Forget(ctx context.Context, names []string) (done protocol.Forgotten, err error) {
	if err := r.Store.Check(); err != nil {
		return done, err
	}
	r.awaitLoad(ctx)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		r.mu.Lock()
		n := r.nodes[name]
		connected := n != nil && len(n.sessions) > 0
		r.mu.Unlock()
		if n == nil {
			done.Unknown = append(done.Unknown, name)
			continue
		}
		if !connected {
			if err := r.records.Delete(ctx, protocol.Token(name)); err != nil {
				return done, err
			}
			connected = !r.forgetDeleted(n)
		}
		if connected {
			done.Connected = append(done.Connected, name)
		} else {
			done.Forgotten = append(done.Forgotten, name)
		}
	}
	return done, nil
}

// forgetDeleted removes a node whose record is gone, unless it came back meanwhile.
func (r *Roster) forgetDeleted(n *node) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if n.stored = (protocol.Digest{}); len(n.sessions) > 0 {
		r.markUnsaved(n)
		return false
	}
	if r.nodes[n.identity] == n {
		r.remove(n)
	}
	r.announce("forgotten", n)
	return true
}
