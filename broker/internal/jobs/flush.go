package jobs

import (
	"context"
	"errors"
	"slices"

	"example.org/muster/broker/internal/store"
)

// deliversDetached is a broker's answer on flushSubject. One of release 1.0, which delivers
// no detached requests, answers with no text.
const deliversDetached = "detach"

// flushCluster returns once every reachable broker has stored its buffered frames
// for one job, or for all jobs if id is empty. It returns the brokers' answers.
func (s *Service) flushCluster(ctx context.Context, id string) (answers []string) {
	if s.Store.Check() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	sub, err := s.Fleet.SubscribeSync(s.Fleet.NewInbox())
	if err != nil {
		return nil
	}
	defer func() { _ = sub.Unsubscribe() }() // Fails only on a closed connection.
	if s.Fleet.PublishRequest(flushSubject, sub.Subject, []byte(id)) != nil {
		return nil
	}
	for range 1 + s.Roster.Peers() {
		m, err := sub.NextMsgWithContext(ctx)
		if err != nil {
			break
		}
		answers = append(answers, string(m.Data))
	}
	return answers
}

// peersDeliver reports whether every broker that answers delivers detached requests.
func (s *Service) peersDeliver(ctx context.Context) bool {
	const noJob = "none"
	return s.Roster.Peers() == 0 || !slices.Contains(s.flushCluster(ctx, noJob), "")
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
