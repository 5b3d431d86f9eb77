package jobs

import (
	"context"
	"errors"

	"example.org/muster/broker/internal/store"
)

// flushCluster returns once every reachable broker has stored its buffered frames
// for one job, or for all jobs if id is empty.
func (s *Service) flushCluster(ctx context.Context, id string) {
	if s.Store.Check() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	sub, err := s.Fleet.SubscribeSync(s.Fleet.NewInbox())
	if err != nil {
		return
	}
	defer func() { _ = sub.Unsubscribe() }() // Fails only on a closed connection.
	err = s.Fleet.PublishRequest(flushSubject, sub.Subject, []byte(id))
	for brokers := 1 + s.Roster.Peers(); brokers > 0 && err == nil; brokers-- {
		_, err = sub.NextMsgWithContext(ctx)
	}
}

// Flush stores all buffered frames. A broker calls it when it stops.
func (s *Service) Flush(ctx context.Context) error { return s.flush(ctx, "") }

func (s *Service) flush(ctx context.Context, only string) (failed error) {
	var ids []string
	s.mu.Lock()
	for id, j := range s.jobs {
		if j.draining && (id == only || only == "" && j.exists) {
			ids = append(ids, id)
		}
	}
	s.mu.Unlock()
	for _, id := range ids {
		if err := s.storeBuffered(ctx, id); err != nil && !errors.Is(err, store.ErrNotFound) {
			failed = err
		}
	}
	return failed
}
