// Package auditagent is the agent "audit", which searches a node's own audit log.
package auditagent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/node/audit"
	"example.org/muster/internal/wire/protocol"
)

// A Node is what the agent needs of its daemon.
type Node struct {
	// LogFile is empty if auditing is off.
	LogFile string
	// IsChanging and IsRunning are those of [audit.Query].
	IsChanging func(agent, action string) bool
	IsRunning  func(protocol.Kill) bool
}

// Factory returns the agent that reads a node's log.
func Factory(n Node) agents.Factory {
	return agents.Factory{Name: protocol.AuditAgent, New: func(context.Context, agents.Host) (agents.Agent, error) {
		return agents.New(Schema(), map[string]agents.Handler{protocol.AuditAction: agents.Typed(n.readLog)}), nil
	}}
}

type inputs struct {
	Callers  []string           `json:"callers"`
	Actions  []string           `json:"actions"`
	Outcomes []protocol.Outcome `json:"outcomes"`
	Changing bool               `json:"changing"`
	Since    time.Time          `json:"since"`
	Until    time.Time          `json:"until"`
	Search   string             `json:"search"`
	Limit    int                `json:"limit"`
}

func (n Node) readLog(ctx context.Context, _ *agents.Request, in inputs) (*audit.Found, error) {
	if n.LogFile == "" {
		return nil, errors.New("this node keeps no audit log, because rpcaudit is off")
	}
	q := audit.Query{
		Search: protocol.Search{
			Callers: in.Callers, Actions: in.Actions, Outcomes: in.Outcomes, Changing: in.Changing, Text: in.Search,
		},
		Limit: in.Limit, IsChanging: n.IsChanging, IsRunning: n.IsRunning,
	}
	if !in.Since.IsZero() {
		q.Since = max(protocol.At(in.Since), 1)
	}
	if !in.Until.IsZero() {
		q.Until = max(protocol.At(in.Until), 1)
	}
	if err := q.Validate(); err != nil {
		return nil, agents.Errorf(agents.InvalidInput, "%v", err)
	}
	if q.Limit < 1 || q.Limit > protocol.MaxAuditLimit {
		return nil, agents.Errorf(agents.InvalidInput, "limit must be from 1 to %d", protocol.MaxAuditLimit)
	}
	found, err := audit.Search(ctx, n.LogFile, q)
	if err != nil {
		err = fmt.Errorf("not all of the audit log was read: %s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return found, err
}
