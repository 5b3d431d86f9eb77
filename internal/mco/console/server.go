// Package console is the web console that mco ui serves. It reaches the fleet through package client.
//
// Every address serves the same static shell, whose script fetches the content with the session's
// secret. A screen has a Go file with an add method, which screens.go calls, a file in templates, and
// CSS and JS files in static if it needs them. All those files are found by themselves.
//
//	func (s *Server) addThings() {
//		s.page("/things/{id}", func(r *request) (view, error) {
//			c, err := s.fleet()
//			...
//			return view{Title: "Things", Template: "things", Data: things}, err
//		})
//		s.action("/things/{id}/stop", func(r *request) (answer, error) { ... })
//	}
//
// templates/parts.html has the shared templates, static/base.css the classes, and static/base.js
// the data attributes that make regions live and forms act.
package console

import (
	"context"
	"errors"
	"html/template"
	"net"
	"net/http"
	"sync"
	"time"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/mco/console/runner"
)

// Options configure a [Server].
type Options struct {
	// Connect connects to the fleet. It is called again until it succeeds.
	Connect func(context.Context) (*client.Client, error)
	// Format describes a job's results as the commands do.
	Format func(*client.Job, agents.Action) runner.Format
	// Playbooks is the folder of the playbooks that can be run, or empty.
	Playbooks string
	// ConfigFile is the --config of mco ui, or empty.
	ConfigFile string
	// Fleet holds the configuration's defaults for a call: its collective, and its discovery method or list of nodes.
	Fleet client.Selection
	// Stop is closed by the first Ctrl-C. The second one ends the context of [Server.Serve].
	Stop <-chan struct{}
	// Warn prints a warning on the terminal. It may be nil.
	Warn func(string)
}

// A Server is one console.
type Server struct {
	opts      Options
	mux       *http.ServeMux
	funcs     template.FuncMap // A screen's add method may add to it.
	templates *template.Template
	assets    map[string]asset
	shell     []byte
	access    *access
	nodes     fleetCache
	keys      *actionKeys
	hub       *hub
	link      brokerLink
	calls     lazyRunner
	run       *runScreen

	// ctx is the context of Serve. It outlives requests, and the second Ctrl-C ends it.
	ctx          context.Context
	connectHooks []func(context.Context, *client.Client)
	eventHooks   []func(client.Event)
	stopHooks    []func()
}

// New returns a console that does not yet serve.
func New(opts Options) (*Server, error) {
	if opts.Warn == nil {
		opts.Warn = func(string) {}
	}
	s := &Server{
		opts: opts, mux: http.NewServeMux(), ctx: context.Background(),
		access: newAccess(), keys: newActionKeys(), hub: newHub(),
		link: brokerLink{tried: make(chan struct{})},
	}
	s.funcs = s.sharedFuncs()
	s.handle("GET /events", s.hub.serveStream)
	s.fragment("/status", s.status)
	s.page("/", func(*request) (view, error) { return view{}, notFound("The console has no page at this address.") })
	s.addScreens()
	return s, s.loadFiles()
}

// onConnect registers f to run once, in a goroutine of its own, when the client has connected and its
// watch has begun. What f loads, and then updates from [Server.onEvent], misses no change. f may run
// until ctx ends.
func (s *Server) onConnect(f func(ctx context.Context, c *client.Client)) {
	s.connectHooks = append(s.connectHooks, f)
}

// onEvent registers f for each event of the broker's feed. It runs before the event's topics are
// published, and must not block. A reconnection arrives as an event of type "gap".
func (s *Server) onEvent(f func(client.Event)) { s.eventHooks = append(s.eventHooks, f) }

// onStop registers f to run after the first Ctrl-C, or the end of s.ctx. The console goes on serving
// pages until f returns, so f waits for running calls. It must return soon after s.ctx ends.
func (s *Server) onStop(f func()) { s.stopHooks = append(s.stopHooks, f) }

// stopping reports whether the first Ctrl-C has come.
func (s *Server) stopping() bool {
	select {
	case <-s.opts.Stop:
		return true
	default:
		return false
	}
}

// Serve serves until Options.Stop is closed and the running calls have ended, or until ctx ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.ctx = ctx
	server := &http.Server{
		Handler:           s,
		ReadHeaderTimeout: 10 * time.Second,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	go s.followBroker(ctx)

	var err error
	select {
	case <-s.opts.Stop:
	case <-ctx.Done():
	case err = <-failed:
		cancel()
	}
	s.publish(topicLink)
	s.keys.finish(ctx)
	var hooks sync.WaitGroup
	for _, hook := range s.stopHooks {
		hooks.Go(hook)
	}
	hooks.Wait()
	return errors.Join(err, server.Close())
}
