package console

import (
	"context"
	"sync"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/mco/console/fleet"
)

// rosterPoll is how often the roster counts as changed, because the broker's feed lacks changes of
// facts and bundles. It makes open pages ask the broker, and never a node.
const rosterPoll = time.Minute

// fleetCache is what the screens share about nodes.
type fleetCache struct {
	// selections holds the nodes that were ticked for /run?selection=ID.
	selections *fleet.Selections

	mu   sync.Mutex
	view *fleet.View // It is nil until the first connection.
}

func (s *Server) addFleetView() {
	s.nodes.selections = fleet.NewSelections()
	s.onEvent(func(e client.Event) {
		if e.Job == nil {
			s.invalidateFleetView()
		}
	})
	s.onConnect(func(ctx context.Context, _ *client.Client) {
		// The first round is for a page that read the roster before the watch began.
		for more := true; more; more = retry.Sleep(ctx, rosterPoll) {
			s.invalidateFleetView()
			s.publish(topicNodes)
		}
	})
	s.action("/fleet/ask", func(*request) (answer, error) {
		v, err := s.fleetView()
		if err == nil {
			v.AskAgain()
			s.publish(topicNodes)
		}
		return answer{}, err
	})
}

// fleetView returns the shared view of the fleet. It fails as [Server.fleet] does.
func (s *Server) fleetView() (*fleet.View, error) {
	c, err := s.fleet()
	if err != nil {
		return nil, err
	}
	s.nodes.mu.Lock()
	defer s.nodes.mu.Unlock()
	if s.nodes.view == nil {
		s.nodes.view = fleet.NewView(c)
	}
	return s.nodes.view, nil
}

func (s *Server) invalidateFleetView() {
	s.nodes.mu.Lock()
	defer s.nodes.mu.Unlock()
	if s.nodes.view != nil {
		s.nodes.view.Invalidate()
	}
}
