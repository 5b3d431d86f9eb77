// Package nettest is the agent that tests what a node can reach, with an ICMP
// echo or a TCP connection.
package nettest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"example.org/muster/agents"
)

// lookupTimeout is shorter than the action's default, since a filter waits for it.
const lookupTimeout = time.Second

// Factory returns the factory of the nettest agent.
func Factory() agents.Factory {
	return agents.Factory{Name: "nettest", New: func(context.Context, agents.Host) (agents.Agent, error) {
		return agents.New(Schema(), map[string]agents.Handler{
			"ping":    agents.Typed(ping),
			"connect": agents.Typed(connect),
		}, agents.DataFunction{
			Name:        "nettest",
			Description: "Whether the node can open a TCP connection to HOST:PORT",
			Action:      "connect",
			Fields:      []string{"connect", "connect_status", "connect_time"},
			Lookup:      lookup,
		}), nil
	}}
}

// A probe holds the inputs of both actions.
type probe struct {
	Host    string  `json:"fqdn"`
	Port    int     `json:"port"`
	Timeout float64 `json:"timeout"`
}

// host returns the name or address, without an IPv6 address's brackets.
func (p probe) host() string { return strings.Trim(p.Host, "[]") }

func (p probe) limit() (time.Duration, error) {
	if p.Timeout <= 0 || p.Timeout > 60 {
		return 0, agents.Errorf(agents.InvalidInput, "timeout must be above 0 and at most 60 seconds")
	}
	return time.Duration(p.Timeout * float64(time.Second)), nil
}

type connection struct {
	Connect bool     `json:"connect"`
	Status  string   `json:"connect_status"`
	Seconds *float64 `json:"connect_time"`
}

func connect(ctx context.Context, _ *agents.Request, p probe) (*connection, error) {
	limit, err := p.limit()
	if err != nil {
		return nil, err
	}
	if p.Port < 1 || p.Port > 65535 {
		return nil, agents.Errorf(agents.InvalidInput, "port must be from 1 to 65535")
	}
	address := net.JoinHostPort(p.host(), strconv.Itoa(p.Port))
	dialer := net.Dialer{Timeout: limit}
	start := time.Now()
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		status, explained := classify(err)
		if explained {
			err = errors.New(strings.ToLower(status))
		}
		return &connection{Status: status}, fmt.Errorf("%s: %w", address, err)
	}
	seconds := time.Since(start).Round(time.Microsecond).Seconds()
	conn.Close()
	return &connection{Connect: true, Status: "Connected", Seconds: &seconds}, nil
}

// classify returns the status of a failed connection. explained is true if the status
// says everything that the error does.
func classify(err error) (status string, explained bool) {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return "Name Not Resolved", dns.IsNotFound
	}
	switch timeout, ok := errors.AsType[net.Error](err); {
	case ok && timeout.Timeout():
		return "Connection Timeout", true
	case errors.Is(err, errRefused):
		return "Connection Refused", true
	case errors.Is(err, errHostUnreachable), errors.Is(err, errNetworkUnreachable):
		return "Unreachable", true
	}
	return "Connection Failed", false
}

func lookup(ctx context.Context, address string) (json.RawMessage, error) {
	host, portText, err := net.SplitHostPort(address)
	port, portErr := strconv.Atoi(portText)
	if err != nil || portErr != nil || host == "" {
		return nil, fmt.Errorf("nettest takes HOST:PORT, such as db1:5432 or [fd00::1]:22, not %q", address)
	}
	result, err := connect(ctx, nil, probe{Host: host, Port: port, Timeout: lookupTimeout.Seconds()})
	if result == nil {
		return nil, err
	}
	// The outer field hides the result's, so that a failed connection has no time.
	return json.Marshal(struct {
		*connection
		Seconds *float64 `json:"connect_time,omitempty"`
	}{result, result.Seconds})
}
