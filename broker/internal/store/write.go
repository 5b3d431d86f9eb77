package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"example.org/muster/internal/wire/protocol"
)

// A stream is a bucket without its type. A key's value is the one message on
// store.BUCKET.key.KEY. A value too large for a message is first written in
// parts, to store.BUCKET.part.KEY.ID-N, and that message then names them.
type stream struct {
	Spec
	store *Store
}

const (
	partSize = 640 << 10 // Fits in a message even as base64.

	headerParts   = "Muster-Parts" // "ID COUNT"
	headerDeleted = "Muster-Deleted"
	// tombstoneTTL is how long a deletion is recorded, so that a disconnected
	// watcher can still learn of it.
	tombstoneTTL = 30 * 24 * time.Hour
)

func (st *stream) subject(kind, key string) string {
	return "store." + st.Name + "." + kind + "." + key
}

func (st *stream) changes() string { return "changed." + st.Name }

func checkKey(key string) error {
	if len(key) > 1024 || slices.Contains(strings.Split(key, "."), "") ||
		strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' || r == '*' || r == '>' }) {
		return fmt.Errorf("%.80q cannot be a key in the store", key)
	}
	return nil
}

// put writes a value. Unless revision is nil, it must be the key's latest revision.
func (st *stream) put(ctx context.Context, key string, value []byte, revision *uint64) (uint64, error) {
	if err := checkKey(key); err != nil {
		return 0, err
	}
	msg := nats.NewMsg(st.subject("key", key))
	if len(value) <= partSize {
		msg.Data = value
		return st.publish(ctx, msg, revision)
	}

	id, count, first := protocol.NewID(), 0, uint64(0)
	var replaced uint64 // The parts of the value before it are no longer needed.
	if old, err := st.last(ctx, msg.Subject, false); err == nil {
		replaced = old.revision
	}
	if revision != nil && replaced > *revision {
		return 0, ErrConflict // Parts that were written first would stay.
	}
	for part := range slices.Chunk(value, partSize) {
		at, err := st.publish(ctx, &nats.Msg{Subject: st.partSubject(key, id, count), Data: part}, nil)
		if err != nil {
			return 0, err
		}
		count++
		if first == 0 {
			first = at
		}
	}
	msg.Header.Set(headerParts, id+" "+strconv.Itoa(count))
	written, err := st.publish(ctx, msg, revision)
	if err == nil && replaced > 0 {
		_ = st.purge(ctx, st.subject("part", key+".*"), min(replaced, first)) // The next write tries again.
	}
	return written, err
}

func (st *stream) partSubject(key, id string, n int) string {
	return st.subject("part", key+"."+id+"-"+strconv.Itoa(n))
}

// add writes a value unless the key has one.
func (st *stream) add(ctx context.Context, key string, value []byte) (uint64, error) {
	var revision uint64
	written, err := st.put(ctx, key, value, &revision)
	if !errors.Is(err, ErrConflict) {
		return written, err
	}
	old, err := st.last(ctx, st.subject("key", key), false)
	switch {
	case errors.Is(err, ErrNotFound):
	case err != nil:
		return 0, err
	case !old.deleted():
		return 0, ErrConflict
	}
	return st.put(ctx, key, value, &old.revision)
}

func (st *stream) remove(ctx context.Context, key string, revision *uint64) error {
	if err := checkKey(key); err != nil {
		return err
	}
	msg := nats.NewMsg(st.subject("key", key))
	msg.Header.Set(headerDeleted, "true")
	if st.MaxAge == 0 {
		msg.Header.Set(jetstream.MsgTTLHeader, tombstoneTTL.String())
	}
	at, err := st.publish(ctx, msg, revision)
	if err != nil {
		return err
	}
	if _, err := st.last(ctx, st.subject("part", key+".*"), true); err == nil {
		_ = st.purge(ctx, st.subject("part", key+".*"), at) // The value is gone either way.
	}
	return nil
}

func (st *stream) publish(ctx context.Context, msg *nats.Msg, revision *uint64) (written uint64, err error) {
	// The message id makes JetStream treat a retry as a duplicate, and return the
	// first attempt's result.
	opts := []jetstream.PublishOpt{jetstream.WithMsgID(protocol.NewID()), jetstream.WithRetryAttempts(0)}
	if revision != nil {
		opts = append(opts, jetstream.WithExpectLastSequencePerSubject(*revision))
	}
	started := time.Now()
	err = st.store.withRetry(ctx, func(ctx context.Context) error {
		ack, err := st.store.js.PublishMsg(ctx, msg, opts...)
		if err == nil {
			written = ack.Sequence
		}
		return err
	})
	if observe := st.store.opts.ObserveWrite; observe != nil {
		observe(st.Name, time.Since(started))
	}
	api, ok := errors.AsType[*jetstream.APIError](err)
	if ok && (api.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || api.ErrorCode == codeWrongSeqInRaft) {
		return 0, ErrConflict
	}
	if err == nil {
		_ = st.store.nc.Publish(st.changes(), nil) // Watchers also poll, so this may be lost.
	}
	return written, err
}

// purge drops the messages on a subject that come before a revision, or all of
// them for 0.
func (st *stream) purge(ctx context.Context, subject string, before uint64) error {
	return st.store.withRetry(ctx, func(ctx context.Context) error {
		handle, err := st.store.js.Stream(ctx, st.Name)
		if err != nil {
			return err
		}
		return handle.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(before))
	})
}
