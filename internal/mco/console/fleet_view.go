package console

import (
	"context"
	"sync"

	"example.org/muster/client"
	"example.org/muster/internal/mco/console/fleet"
)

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
	// A page may have read the roster before the watch began.
	s.onConnect(func(context.Context, *client.Client) {
		s.invalidateFleetView()
		s.publish(topicNodes)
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
