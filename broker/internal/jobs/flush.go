package jobs

import (
	"context"
	"errors"

	"example.org/muster/broker/internal/store"
)

// catchUp returns once every broker in reach has stored the frames that it has
// of one job, or of all for "".
func (s *Service) catchUp(ctx context.Context, id string) {
	if s.Store.Check() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, markerTime)
	defer cancel()
	sub, err := s.Fleet.SubscribeSync(s.Fleet.NewInbox())
	if err != nil {
		return
	}
	defer func() { _ = sub.Unsubscribe() }() // Fails only on a closed connection.
	err = s.Fleet.PublishRequest(markerSubject, sub.Subject, []byte(id))
	for brokers := 1 + s.Roster.Peers(); brokers > 0 && err == nil; brokers-- {
		_, err = sub.NextMsgWithContext(ctx)
	}
}

// Flush stores the frames that are held. It is for a broker that is stopping.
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
		if err := s.storeHeld(ctx, id); err != nil && !errors.Is(err, store.ErrNotFound) {
			failed = err
		}
	}
	return failed
}
