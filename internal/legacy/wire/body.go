package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/internal/legacy/plain"
	"example.org/muster/internal/wire/protocol"
)

// The whole bodies of a request to the discovery agent and of its reply.
const (
	ping plain.String = "ping"
	pong plain.String = "pong"
)

const wantsReply = "process_results"

// A Call is the body of a request.
type Call struct {
	Agent, Action string
	Inputs        agents.Inputs
	NoReply       bool
	// Typed is set in a call that was received.
	Typed *Typed
	// FromRuby is true if the caller is known to be a Ruby client.
	FromRuby bool
}

// Ping returns the call that discovery makes.
func Ping() Call { return Call{Agent: protocol.PingAgent, Action: protocol.PingAction} }

// Body encodes the call.
func (c Call) Body(caller string) (plain.Value, error) {
	if c.Agent == protocol.PingAgent {
		return ping, nil
	}
	var data plain.Hash
	for _, name := range slices.Sorted(maps.Keys(c.Inputs)) {
		v, err := plain.FromJSON(c.Inputs[name])
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", name, err)
		}
		data = append(data, plain.Field(name, v))
	}
	return plain.Hash{
		textField("agent", c.Agent), textField("action", c.Action), textField("caller", caller),
		plain.Field("data", append(data, plain.Field(wantsReply, plain.Bool(!c.NoReply)))),
	}, nil
}

// Call reads the body of a verified request. The agent in the envelope is not
// signed, so it must be the one in the body.
func (r Request) Call() (Call, error) {
	if r.Agent == protocol.PingAgent && r.Body == ping {
		return Ping(), nil
	}
	body, _ := r.Body.(plain.Hash)
	c := Call{Inputs: agents.Inputs{}}
	c.Agent, _ = plain.Text(body.Get("agent"))
	c.Action, _ = plain.Text(body.Get("action"))
	data, ok := body.Get("data").(plain.Hash)
	switch {
	case !ok || !protocol.ValidAction(c.Agent, c.Action):
		return Call{}, errors.New("the request has no valid action and data")
	case c.Agent != r.Agent:
		return Call{}, fmt.Errorf("the request is addressed to the agent %s, but was signed for %.80q", r.Agent, c.Agent)
	}
	c.Typed = &Typed{inputs: data}
	for _, p := range data {
		switch name, ok := plain.Text(p.Key); {
		case !ok:
			return Call{}, errors.New("an input's name is not text")
		case name == wantsReply:
			c.NoReply = p.Value == nil || p.Value == plain.Bool(false)
		case p.Value != nil: // Ruby's clients pass nil for an input left out.
			c.Inputs[name] = plain.ToJSON(p.Value)
		}
	}
	return c, nil
}

// An Answer is the body of a reply.
type Answer struct {
	Outcome protocol.Outcome // OK, Failed or Denied.
	Status  agents.Status
	Message string
	Data    json.RawMessage // An object, or nil.
}

// Body encodes the answer to a call.
func (a Answer) Body(to Call) (plain.Value, error) {
	if to.Agent == protocol.PingAgent {
		return pong, nil
	}
	outputs, isTyped := to.Typed.outputs()
	if !isTyped || len(a.Data) == 0 {
		fields, err := a.fields()
		if err != nil {
			return nil, err
		}
		outputs = a.asOfficialAgent(to, fields)
	}
	if a.Message == "" && a.Status == agents.OK {
		a.Message = "OK"
	}
	return plain.Hash{
		plain.Field(
			"statuscode", plain.Int(int64(a.Status)),
		), textField("statusmsg", a.Message), plain.Field("data", outputs),
		textField("outcome", string(a.Outcome)), // An addition, which Ruby's client passes over.
	}, nil
}

// fields returns the outputs with symbols as their names.
func (a Answer) fields() (plain.Hash, error) {
	if len(a.Data) == 0 {
		return nil, nil
	}
	v, err := plain.FromJSON(a.Data)
	outputs, _ := v.(plain.Hash)
	return outputs.Symbolize(), err
}

// FactsAsText returns v with every scalar as text, as MCollective keeps facts.
func FactsAsText(v plain.Value) plain.Value {
	switch v := v.(type) {
	case nil:
		return plain.String("")
	case plain.Bool, plain.Number:
		return plain.String(plain.ToJSON(v))
	case plain.Array:
		list := make(plain.Array, len(v))
		for i, item := range v {
			list[i] = FactsAsText(item)
		}
		return list
	case plain.Hash:
		h := make(plain.Hash, len(v))
		for i, p := range v {
			h[i] = plain.Pair{Key: p.Key, Value: FactsAsText(p.Value)}
		}
		return h
	}
	return v
}

// Answer reads the body of a verified reply.
func (r Reply) Answer() (Answer, error) {
	if r.Agent == protocol.PingAgent && r.Body == pong {
		return Answer{Outcome: protocol.OK}, nil
	}
	body, _ := r.Body.(plain.Hash)
	code, ok := plain.Integer(body.Get("statuscode"))
	if !ok {
		return Answer{}, errors.New("the reply has no status")
	}
	a := Answer{Outcome: protocol.Failed, Status: agents.OtherError}
	if 0 <= code && code < int64(agents.OtherError) {
		a.Status = agents.Status(code)
	}
	a.Message, _ = plain.Text(body.Get("statusmsg"))
	if data := body.Get("data"); data != nil {
		a.Data = asObject(data)
	}
	// The words are those of the actionpolicy plugin, which has no code of its own.
	refused := body.Get("outcome") == plain.String(protocol.Denied) ||
		strings.HasPrefix(a.Message, "You are not authorized to call this agent or action")
	if a.Status == agents.OK {
		a.Outcome = protocol.OK
	} else if a.Status == agents.Failed && refused {
		a.Outcome = protocol.Denied
	}
	return a, nil
}
