package legacy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/agents"
	"example.org/muster/filter"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/factsource"
	"example.org/muster/internal/legacy/middleware"
	"example.org/muster/internal/legacy/wire"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
)

const (
	maxUnderWay = 256
	// followEvery is how soon a new agent hears broadcasts.
	followEvery = 2 * time.Second
	// sendTimeout is how long a message waits for the middleware to return.
	sendTimeout = 30 * time.Second
)

// A Node is what a Listener serves. Its functions are called concurrently.
type Node struct {
	Log zerolog.Logger
	// Serve takes a request through the pipeline.
	Serve    func(*Request)
	Agents   func() []string
	Snapshot func() *factsource.Snapshot
	// Connected is told the server's address at each connection, and "" at each loss.
	Connected func(address string)
}

// A Listener takes a node's requests from MCollective's middleware.
type Listener struct {
	cfg      *config.Config
	node     Node
	security *wire.Security
	link     *middleware.Link
	underWay chan struct{}
	linked   chan struct{} // Closed once link is set.

	life   context.Context
	stop   context.CancelFunc
	chores sync.WaitGroup
}

// Listen returns without waiting for the middleware, and reconnects for ever.
func Listen(cfg *config.Config, node Node) (*Listener, error) {
	security, options, err := settings(cfg, trust.Options{Warn: func(w string) { node.Log.Warn().Msg(w) }})
	if err != nil {
		return nil, err
	}
	l := &Listener{cfg: cfg, node: node, security: security, underWay: make(chan struct{}, maxUnderWay), linked: make(chan struct{})}
	l.life, l.stop = context.WithCancel(context.Background())
	options.MaxBody, options.Deliver = protocol.MaxRequest, l.receive
	lastFailure := map[string]string{}
	options.Changed = func(address string, err error) {
		log := node.Log.With().Str("connector", cfg.LegacyConnector()).Str("server", address).Logger()
		if err == nil {
			clear(lastFailure)
			node.Connected(address)
			log.Info().Msg("listening on MCollective's middleware")
			return
		}
		if node.Connected(""); lastFailure[address] != err.Error() {
			lastFailure[address] = err.Error()
			log.Warn().Err(err).Msg("not connected to MCollective's middleware")
		}
	}
	names := node.Agents()
	l.link = middleware.Open(options, l.addresses(names)...)
	close(l.linked)
	l.chores.Go(func() { l.followAgents(names) })
	if config.RegisterInterval.Get(cfg) > 0 {
		l.chores.Go(l.register)
	}
	return l, nil
}

// Close disconnects.
func (l *Listener) Close() {
	l.stop()
	l.link.Close()
	l.chores.Wait()
}

// addresses puts discovery last, so that a node that is found hears the call too.
func (l *Listener) addresses(agentNames []string) (all []middleware.Address) {
	for _, collective := range config.Collectives.Get(l.cfg) {
		if config.DirectAddressing.Get(l.cfg) {
			all = append(all, middleware.Address{For: middleware.OneNode, Collective: collective, Name: config.Identity.Get(l.cfg)})
		}
		for _, name := range append(slices.Clone(agentNames), protocol.PingAgent) {
			all = append(all, middleware.Address{For: middleware.Everyone, Collective: collective, Name: name})
		}
	}
	return all
}

func (l *Listener) followAgents(known []string) {
	for l.pause(followEvery) {
		names := l.node.Agents()
		if slices.Equal(names, known) {
			continue
		}
		known = names
		for _, address := range l.addresses(names) {
			ctx, cancel := context.WithTimeout(l.life, sendTimeout)
			if err := l.link.Subscribe(ctx, address); err != nil {
				l.node.Log.Warn().Err(err).Str("agent", address.Name).Msg("cannot listen for an agent until the next connection")
			}
			cancel()
		}
	}
}

// pause reports whether the listener is still open after d.
func (l *Listener) pause(d time.Duration) bool {
	select {
	case <-l.life.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func (l *Listener) receive(m middleware.Incoming) {
	<-l.linked
	select {
	case l.underWay <- struct{}{}:
	case <-l.life.Done():
		return
	}
	go func() {
		defer func() { <-l.underWay }()
		r := &Request{Via: "legacy " + l.cfg.LegacyConnector() + " " + l.security.Scheme, Size: len(m.Body), listener: l, replyTo: m.ReplyTo}
		if r.Err = m.Err; r.Err == nil {
			r.Err = r.read(m.Body)
		}
		if !errors.Is(r.Err, errForOthers) {
			l.node.Serve(r)
		}
	}()
}

// A Request is one message from the middleware, verified unless Err is set.
type Request struct {
	protocol.Call
	// Via names the way in, for the audit log.
	Via             string
	Size            int
	Issued, Expires time.Time
	// Err says why the request must be refused. Call then holds mere claims.
	Err error

	listener *Listener
	replyTo  string
	body     wire.Call
}

// errForOthers keeps a request out of the pipeline altogether. The batches of one
// call share its id, so this node's own batch would otherwise pass for a replay.
var errForOthers = errors.New("the request names other nodes")

func (r *Request) read(data []byte) error {
	l := r.listener
	opened, err := l.security.OpenRequest(data)
	r.Call = protocol.Call{
		ID: opened.ID, Mode: protocol.ModeRun, Scheme: l.security.Scheme, Caller: opened.Caller, Sender: opened.Sender,
		Collective: opened.Collective, Agent: opened.Agent,
	}
	if err != nil {
		return err
	}
	// The time is cut to whole seconds, so up to one is owed.
	r.Issued, r.Expires = opened.Time, opened.Time.Add(opened.TTL+time.Second)
	if r.body, err = opened.Call(); err != nil {
		return err
	}
	r.Action, r.Inputs = r.body.Action, r.body.Inputs
	if r.Filter, err = wire.ReadFilter(opened.Filter); err != nil {
		return err
	}
	// A list of names may be longer than any filter.
	if names := r.Filter.Identities; len(names) > 0 && !slices.ContainsFunc(names, isNoName) {
		if !slices.Contains(names, config.Identity.Get(l.cfg)) {
			return errForOthers
		}
		r.Filter.Identities = nil
	}
	_, err = filter.Parse(r.Filter)
	return err
}

func isNoName(s string) bool { return !protocol.ValidName(s) }

// Reply answers a request, where MCollective would: never one that is unverified
// or does not match, and discovery only with a yes.
func (r *Request) Reply(result protocol.Result, data []byte) {
	if r.Err != nil || r.body.NoReply || r.replyTo == "" || result.Outcome == protocol.Skipped ||
		r.Agent == protocol.PingAgent && result.Outcome != protocol.OK {
		return
	}
	l := r.listener
	sealed, err := r.seal(wire.Answer{Outcome: result.Outcome, Status: result.Status, Message: result.Message, Data: data})
	if err != nil {
		sealed, err = r.seal(wire.Answer{Outcome: protocol.Failed, Status: agents.OtherError,
			Message: fmt.Sprintf("the action ended %s, but its outputs cannot be sent: %v", result.Outcome, err)})
	}
	if err == nil {
		err = l.publish(middleware.Outgoing{To: middleware.Address{For: middleware.Asker, Name: r.replyTo}, TTL: r.Expires.Sub(r.Issued), Body: sealed})
	}
	if err != nil {
		l.node.Log.Error().Err(err).Str("request", r.ID).Msg("cannot reply on MCollective's middleware")
	}
}

func (r *Request) seal(a wire.Answer) ([]byte, error) {
	l := r.listener
	body, err := a.Body(r.body)
	if err != nil {
		return nil, err
	}
	sealed, err := l.security.SealReply(wire.Reply{ID: r.ID, Sender: config.Identity.Get(l.cfg), Agent: r.Agent, Body: body})
	if limit := maxReply(l.cfg); len(sealed) > limit {
		return nil, fmt.Errorf("they are larger than the limit of %d MiB on this middleware", limit>>20)
	}
	return sealed, err
}

// maxReply keeps a reply within what a reader of YAML takes, Base64 included.
func maxReply(cfg *config.Config) int {
	if cfg.LegacyConnector() == "redis" || config.SSLSerializer.Get(cfg) == "yaml" {
		return 8 << 20
	}
	return protocol.MaxResult
}

func (l *Listener) publish(m middleware.Outgoing) error {
	ctx, cancel := context.WithTimeout(l.life, sendTimeout)
	defer cancel()
	return l.link.Publish(ctx, m)
}
