package console

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/base/retry"
)

const (
	// linkPoll is how often the client's connection is looked at.
	linkPoll = 200 * time.Millisecond
	// firstConnectWait is how long pages wait for the first attempt to connect.
	firstConnectWait = 3 * time.Second
	// proposalPoll is how often proposals count as changed, because the broker's feed lacks them.
	proposalPoll = 5 * time.Second
)

// A brokerLink is the state of the console's connection to the fleet.
type brokerLink struct {
	tried chan struct{} // It is closed when the first attempt to connect has ended, or taken too long.

	mu      sync.Mutex
	refused bool           // A page found no connection, perhaps between two polls.
	client  *client.Client // It is nil until the first connection.
	failure error          // Why there is no first connection.
	role    client.Role
}

// fleet returns the client. While no broker is connected it fails at once, with an error that
// [explain] knows.
func (s *Server) fleet() (*client.Client, error) {
	<-s.link.tried
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	switch {
	case s.link.client == nil && s.link.failure != nil:
		return nil, fmt.Errorf("%w: %w", client.ErrDisconnected, s.link.failure)
	case s.link.client == nil || !s.link.client.Connected():
		s.link.refused = s.link.client != nil
		return nil, client.ErrDisconnected
	}
	return s.link.client, nil
}

// role returns the caller's role, which is empty if the broker has not said.
func (s *Server) role() client.Role {
	<-s.link.tried
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	return s.link.role
}

// followBroker connects, and then turns the broker's events and the connection's state into topics.
func (s *Server) followBroker(ctx context.Context) {
	c := s.connect(ctx)
	if c == nil {
		return
	}
	begin := sync.OnceFunc(func() {
		for _, hook := range s.connectHooks {
			go hook(ctx, c)
		}
		go s.followConnection(ctx, c)
		s.publish(topicAll)
	})
	backoff := retry.NewBackoff(250*time.Millisecond, 5*time.Second)
	for first := true; ; first = false {
		err := c.Watch(ctx, func() {
			begin()
			if !first {
				s.see(client.Event{Type: "gap", Time: time.Now(), Message: "the feed began again"})
			}
		}, s.see)
		begin() // A server without a feed still carries calls.
		if errors.Is(err, client.ErrStockServer) || !backoff.Wait(ctx) {
			return
		}
	}
}

// connect returns nil if ctx ends first.
func (s *Server) connect(ctx context.Context) *client.Client {
	backoff := retry.NewBackoff(250*time.Millisecond, 2*time.Second)
	tried := sync.OnceFunc(func() { close(s.link.tried) })
	time.AfterFunc(firstConnectWait, tried)
	for {
		c, err := s.opts.Connect(ctx)
		s.link.mu.Lock()
		s.link.client, s.link.failure = c, err
		s.link.mu.Unlock()
		if err == nil {
			s.readRole(ctx, c)
		}
		tried()
		s.publish(topicLink)
		if err == nil || !backoff.Wait(ctx) {
			return c
		}
	}
}

func (s *Server) followConnection(ctx context.Context, c *client.Client) {
	polled := time.Now()
	for up := true; retry.Sleep(ctx, linkPoll); {
		s.link.mu.Lock()
		was, refused := up, s.link.refused
		up, s.link.refused = c.Connected(), false
		s.link.mu.Unlock()
		switch {
		case up && (!was || refused):
			go s.readRole(ctx, c)
			s.see(client.Event{Type: "gap", Time: time.Now(), Message: "the connection was lost"})
		case was && !up:
			s.publish(topicLink)
		case up && time.Since(polled) > proposalPoll:
			polled = time.Now()
			s.publish(topicProposals)
		}
	}
}

func (s *Server) readRole(ctx context.Context, c *client.Client) {
	role, err := c.Role(ctx)
	if err != nil {
		return
	}
	s.link.mu.Lock()
	s.link.role = role
	s.link.mu.Unlock()
	s.publish(topicLink)
}

func (s *Server) see(e client.Event) {
	for _, hook := range s.eventHooks {
		hook(e)
	}
	switch {
	case e.Type == "gap":
		s.publish(topicAll)
	case e.Job != nil:
		s.publish(topicJobs, topicJob(e.Job.ID))
	default:
		s.publish(topicNodes)
	}
}

// A linkStatus is what the frame of every page says of the connection.
type linkStatus struct {
	Caller     string
	Role       client.Role
	Up, Ending bool
}

func (s *Server) status(*request) (view, error) {
	<-s.link.tried
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	status := linkStatus{Role: s.link.role, Ending: s.stopping()}
	if c := s.link.client; c != nil {
		status.Caller, status.Up = c.Caller(), c.Connected()
	}
	return view{Template: "status", Data: status}, nil
}
