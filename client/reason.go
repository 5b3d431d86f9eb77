package client

import (
	"errors"
	"strings"

	"example.org/muster/internal/wire/protocol"
)

// MaxReason is the most bytes that [Request.Reason] may have.
const MaxReason = protocol.MaxReason

// Needs says what a call lacked for the policy rule that denied it.
type Needs = protocol.Needs

// SetReason sets the reason of each later request that has none of its own. It also covers the
// calls that the client makes itself, as for [Job.Kill] and the copying of files.
func (c *Client) SetReason(reason string) { c.reason.Store(new(strings.TrimSpace(reason))) }

// Reason returns the reason that [Client.SetReason] has set.
func (c *Client) Reason() string {
	if reason := c.reason.Load(); reason != nil {
		return *reason
	}
	return ""
}

// settleReason fills in a request's reason, and refuses one that cannot be sent.
func (c *Client) settleReason(req *Request) error {
	req.Reason = strings.TrimSpace(req.Reason)
	if req.Reason == "" {
		req.Reason = c.Reason()
	}
	if req.Reason != "" && c.cfg.LegacyConnector() != "" {
		return errors.New("MCollective's protocol cannot carry a reason")
	}
	return protocol.CheckReason(req.Reason)
}
