package console

import (
	"sync"

	"example.org/muster/internal/mco/console/runner"
)

// A lazyRunner is the runner of the console's calls, which exists once a broker has been reached.
type lazyRunner struct {
	mu     sync.Mutex
	runner *runner.Runner
}

// jobRunner returns what starts calls and follows jobs. It outlasts the loss of the broker.
func (s *Server) jobRunner() (*runner.Runner, error) {
	s.calls.mu.Lock()
	defer s.calls.mu.Unlock()
	if s.calls.runner != nil {
		return s.calls.runner, nil
	}
	c, err := s.fleet()
	if err != nil {
		return nil, err
	}
	s.calls.runner = runner.New(s.ctx, runner.Options{
		Client: c, Format: s.opts.Format, Stop: s.opts.Stop,
		Changed: func(id string) { s.publish(topicJob(id)) },
		Ended:   func(id string) { s.publish("end:" + id) },
	})
	return s.calls.runner, nil
}

// startCall runs a call in the background, and returns the answer that leads to its job's page.
func (s *Server) startCall(call runner.Call) (answer, error) {
	calls, err := s.jobRunner()
	if err != nil {
		return answer{}, err
	}
	id, err := calls.Start(call)
	return answer{Redirect: "/jobs/" + id}, err
}

// finishCalls acts as Ctrl-C on the console's calls, and waits for what has started.
func (s *Server) finishCalls() {
	s.calls.mu.Lock()
	calls := s.calls.runner
	s.calls.mu.Unlock()
	if calls != nil {
		calls.Close()
	}
}
