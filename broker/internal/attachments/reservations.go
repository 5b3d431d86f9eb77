package attachments

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"example.org/muster/broker/internal/diskspace"
	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/wire/protocol"
)

const (
	// retention is how long a file stays after its job ends, so that a retry finds it.
	retention = time.Hour
	// renewalInterval is how often an upload extends its reservation.
	renewalInterval = time.Minute
	maxKeep         = 366 * 24 * time.Hour
)

// A reservation holds space for an attachment.
type reservation struct {
	Size int64 `json:"size"`
	// Until is the latest time at which any of the callers could need the file. It
	// decides only if a job's record cannot be read, or if Expires is zero, as in a
	// reservation that release 1.0 wrote.
	Until protocol.Millis `json:"until"`
	// Expires is when the file goes, unless one of Jobs has yet to end.
	Expires protocol.Millis `json:"expires,omitempty"`
	// Jobs holds the jobs that are not known to have ended, each with the time at
	// which its caller last asked for the file.
	Jobs map[string]protocol.Millis `json:"jobs,omitempty"`
	// Dropping is true once the chunks are being deleted. The reservation can then
	// not be extended, because a caller would rely on chunks that are about to go.
	Dropping bool `json:"dropping,omitempty"`
}

func (r *reservation) expiry() protocol.Millis { return cmp.Or(r.Expires, r.Until) }

// covers reports whether a chunk can be stored without extending the reservation.
func (r *reservation) covers(c protocol.Chunk) bool {
	return r.Size == c.Size && !r.Dropping && time.Until(r.expiry().Time()) > retention-renewalInterval
}

func (r *reservation) extend(c protocol.Chunk, now time.Time) {
	keep := time.Duration(min(max(c.Keep, 0), maxKeep.Milliseconds())) * time.Millisecond
	latest := protocol.At(now.Add(keep + retention))
	expires := latest
	if c.Job != "" {
		expires = protocol.At(now.Add(retention))
		if r.Jobs == nil {
			r.Jobs = map[string]protocol.Millis{}
		}
		r.Jobs[c.Job] = protocol.At(now)
	}
	r.Size, r.Expires, r.Until = c.Size, max(r.expiry(), expires), max(r.Until, latest)
}

type reservations = map[string]store.Entry[reservation]

// reserve reserves space for an attachment, or extends its reservation.
func (s *Service) reserve(ctx context.Context, c protocol.Chunk) error {
	s.reserving.Lock()
	defer s.reserving.Unlock()
	for {
		err := s.tryReserve(ctx, c)
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

func (s *Service) tryReserve(ctx context.Context, c protocol.Chunk) error {
	key := c.Digest.String()
	before, err := s.reservations.List(ctx, "*")
	if err != nil {
		return err
	}
	e, exists := before[key]
	switch {
	case e.Value.Dropping:
		return &protocol.Refusal{Code: protocol.CodeBusy, Message: "the broker is deleting its earlier copy of the file"}
	case exists && e.Value.Size != c.Size:
		return errors.New("the broker has a file with that digest and another size")
	case !exists:
		if err := s.checkRoom(ctx, c, before); err != nil {
			return err
		}
	}
	e.Value.extend(c, time.Now())
	revision, err := s.reservations.Update(ctx, key, e.Value, e.Revision)
	if err != nil || exists || !s.Store.Clustered() {
		return err
	}

	// Another broker may have reserved the same room meanwhile. The reservation that
	// was written first keeps it.
	after, err := s.reservations.List(ctx, "*")
	if err != nil {
		return err
	}
	maps.DeleteFunc(after, func(other string, e store.Entry[reservation]) bool {
		_, known := before[other]
		return other == key || !known && e.Revision > revision
	})
	if refusal := s.checkRoom(ctx, c, after); refusal != nil {
		return errors.Join(refusal, s.abandon(ctx, c))
	}
	return nil
}

// checkRoom returns an error unless a new file fits beside the other reservations,
// including the parts of them that have yet to be uploaded.
func (s *Service) checkRoom(ctx context.Context, c protocol.Chunk, others reservations) error {
	var reserved int64
	for _, e := range others {
		reserved += e.Value.Size
	}
	if reserved+c.Size > s.MaxSize {
		return fmt.Errorf("with this file the broker would hold %d bytes, and broker.attachments.max_size is %d; "+
			"files go an hour after their calls end", reserved+c.Size, s.MaxSize)
	}
	stored, err := s.chunks.Size(ctx)
	if err != nil {
		return err
	}
	awaited := max(reserved-stored, 0)
	if err := s.Space.Check(diskspace.Files, awaited+c.Size); err != nil {
		return noRoomFor(c.Size, awaited, err)
	}
	return nil
}

// noRoomFor is not a refusal with a code, so that the caller does not ask again.
func noRoomFor(size, awaited int64, cause error) error {
	var others string
	if awaited > 0 {
		others = " beside " + diskspace.Format(awaited) + " of other uploads"
	}
	return fmt.Errorf("there is no room for a file of %s%s: %w", diskspace.Format(size), others, cause)
}

// abandon drops a file whose upload cannot finish.
func (s *Service) abandon(ctx context.Context, c protocol.Chunk) error {
	e, err := s.reservations.Get(ctx, c.Digest.String())
	if err != nil {
		return ignoreRaces(err)
	}
	has, err := s.progress(ctx, c)
	if err != nil || has.Size == c.Size && c.Size > 0 {
		return err // Another upload of the file has finished.
	}
	return ignoreRaces(s.drop(ctx, e))
}

// ignoreRaces returns nil for the errors that mean that another broker or caller
// changed a reservation first.
func ignoreRaces(err error) error {
	if errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// drop deletes a file, unless its reservation has changed. The reservation is
// deleted last, so that a crash leaves no chunk without one.
func (s *Service) drop(ctx context.Context, e store.Entry[reservation]) error {
	e.Value.Dropping = true
	revision, err := s.reservations.Update(ctx, e.Key, e.Value, e.Revision)
	if _, full := errors.AsType[*diskspace.NoRoomError](err); full {
		// Only a standalone broker refuses this write, and no upload can begin on it.
		revision, err = e.Revision, nil
	}
	if err != nil {
		return err
	}
	if err := s.purge(ctx, e.Key); err != nil {
		return err
	}
	return s.reservations.DeleteAt(ctx, e.Key, revision)
}

// Sweep notes which jobs have ended by now, and deletes the attachments that have
// not been needed for an hour.
func (s *Service) Sweep(ctx context.Context, now time.Time) error {
	s.reserving.Lock()
	defer s.reserving.Unlock()
	all, err := s.reservations.List(ctx, "*")
	if err != nil {
		return err
	}
	for _, e := range all {
		err = errors.Join(err, ignoreRaces(s.sweepOne(ctx, e, now)))
	}
	return err
}

func (s *Service) sweepOne(ctx context.Context, e store.Entry[reservation], now time.Time) error {
	r := &e.Value
	jobs := len(r.Jobs)
	for id, asked := range r.Jobs {
		ended, err := s.JobEnded(ctx, id)
		switch {
		case errors.Is(err, store.ErrNotFound):
			// The call has no record, or none yet. Its caller asks again while it runs.
			if now.Sub(asked.Time()) >= retention {
				delete(r.Jobs, id)
			}
		case err != nil && now.Before(r.Until.Time()):
			return err
		case err != nil:
			// The record may never be readable, and no caller can still need the file.
			delete(r.Jobs, id)
		case ended:
			delete(r.Jobs, id)
			r.Expires = max(r.expiry(), protocol.At(now.Add(retention)))
		}
	}
	if r.Dropping || len(r.Jobs) == 0 && !now.Before(r.expiry().Time()) {
		return s.drop(ctx, e)
	}
	if len(r.Jobs) == jobs {
		return nil
	}
	_, err := s.reservations.Update(ctx, e.Key, *r, e.Revision)
	return err
}
