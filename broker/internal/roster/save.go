package roster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

func (r *Roster) markUnsaved(n *node) {
	if reg := n.reg.Load(); reg != nil && (n.stored != protocol.Digest{} || !reg.Registration.Ephemeral) {
		r.unsaved[n.identity] = struct{}{}
		signal(r.wake)
	}
}

// saveLoop writes changed registrations to the store, and retries while that fails.
func (r *Roster) saveLoop(ctx context.Context) {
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
			again = time.After(time.Second)
			if !failing && ctx.Err() == nil && r.isLoaded() {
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
		if _, err := r.schemaTexts.Create(ctx, digest.String(), text); err != nil &&
			!errors.Is(err, store.ErrConflict) {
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

// Flush stores all unsaved changes. A stopping broker calls it after Run has
// returned.
func (r *Roster) Flush(ctx context.Context) error {
	if err := r.Store.Check(); err != nil {
		return nil //nolint:nilerr // Nodes register again, with whichever broker they reach.
	}
	return errors.Join(r.save(ctx), r.saveLastSeen(ctx))
}
