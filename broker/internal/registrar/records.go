package registrar

import (
	"context"
	"errors"
	"reflect"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

// load returns a key's value and revision, or nil and 0 if it has none.
func load[T any](ctx context.Context, b *store.Bucket[T], key string) (*T, uint64, error) {
	e, err := b.Get(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	return &e.Value, e.Revision, nil
}

// update applies change to a key's value, stores the result and returns it. change
// gets nil if the key has no value. If the result is nil or unchanged nothing is
// written, so most updates cost only a read. It retries when another broker writes
// the key first.
func update[T any](ctx context.Context, b *store.Bucket[T], key string, change func(*T) (*T, error)) (*T, error) {
	for {
		value, revision, err := load(ctx, b, key)
		if err != nil {
			return nil, err
		}
		var before T
		if value != nil {
			before = *value
		}
		value, err = change(value)
		if err != nil || value == nil || reflect.DeepEqual(before, *value) {
			return value, err
		}
		if _, err := b.Update(ctx, key, *value, revision); !errors.Is(err, store.ErrConflict) {
			return value, err
		}
	}
}

// unavailable reports whether err means that the store is starting or has no majority.
func unavailable(err error) bool {
	refusal, ok := errors.AsType[*protocol.Refusal](err)
	return ok && refusal.Code == protocol.CodeNoStore
}
