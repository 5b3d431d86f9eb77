package listener

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"example.org/muster/agents"
	"example.org/muster/filter"
	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy/middleware"
	"example.org/muster/internal/legacy/wire"
	"example.org/muster/internal/wire/protocol"
)

// A Request is one message from the middleware, verified unless Err is set.
type Request struct {
	protocol.Call
	// Via names the transport, for the audit log.
	Via             string
	Size            int
	Issued, Expires time.Time
	// Err says why the request must be refused. If it is set, the fields of Call are
	// unverified.
	Err error

	listener *Listener
	replyTo  string
	body     wire.Call
}

// errForOthers marks a request that must not enter the pipeline. All batches of a call
// share one id, so after another node's batch, this node's own would look like a replay.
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
	// The request's time is truncated to whole seconds, so the expiry gets one second more.
	r.Issued, r.Expires = opened.Time, opened.Time.Add(opened.TTL+time.Second)
	if r.body, err = opened.Call(); err != nil {
		return err
	}
	r.Action, r.Inputs = r.body.Action, r.body.Inputs
	if r.Filter, err = wire.ReadFilter(opened.Filter); err != nil {
		return err
	}
	// Ruby's clients add the called agent to the filter of each call, and Muster's never do.
	r.body.FromRuby = slices.Contains(r.Filter.Agents, r.Agent)
	// A list of plain names is checked here, because it may exceed the size limit of a filter.
	if names := r.Filter.Identities; len(names) > 0 && !slices.ContainsFunc(names, isInvalidName) {
		if !slices.Contains(names, config.Identity.Get(l.cfg)) {
			return errForOthers
		}
		r.Filter.Identities = nil
	}
	_, err = filter.Parse(r.Filter)
	return err
}

// Typed returns the request's values with their Ruby types.
func (r *Request) Typed() *wire.Typed { return r.body.Typed }

func isInvalidName(s string) bool { return !protocol.ValidName(s) }

// Reply answers a request if MCollective would. It sends nothing for a request that is
// unverified or does not match, or for a discovery request that did not succeed.
func (r *Request) Reply(result protocol.ResultHeader, data []byte) {
	if r.Err != nil || r.body.NoReply || r.replyTo == "" || result.Outcome == protocol.Skipped ||
		r.Agent == protocol.PingAgent && result.Outcome != protocol.OK {
		return
	}
	l := r.listener
	sealed, err := r.seal(wire.Answer{
		Outcome: result.Outcome, Status: result.Status, Message: result.Message, Data: data,
	})
	if err != nil {
		sealed, err = r.seal(wire.Answer{Outcome: protocol.Failed, Status: agents.OtherError,
			Message: fmt.Sprintf("the action ended %s, but its outputs cannot be sent: %v", result.Outcome, err)})
	}
	if err == nil {
		err = l.publish(middleware.Outgoing{
			To: middleware.Address{For: middleware.ReplyQueue, Name: r.replyTo}, TTL: r.Expires.Sub(r.Issued),
			Body: sealed,
		})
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
	sealed, err := l.security.SealReply(wire.Reply{
		ID: r.ID, Sender: config.Identity.Get(l.cfg), Agent: r.Agent, Body: body,
	})
	if limit := maxReply(l.cfg); len(sealed) > limit {
		return nil, fmt.Errorf("they are larger than the limit of %d MiB on this middleware", limit>>20)
	}
	return sealed, err
}

// maxReply returns the size limit of a reply. With YAML it is what the decoder accepts,
// allowing for Base64.
func maxReply(cfg *config.Config) int {
	if cfg.LegacyConnector() == "redis" || config.SSLSerializer.Get(cfg) == "yaml" {
		return 8 << 20
	}
	return protocol.MaxResult
}
