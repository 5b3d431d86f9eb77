package mco

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/doctor"
	"example.org/muster/internal/wire/protocol"
)

// A pingSurvey sorts the nodes by how they answered a ping.
type pingSurvey struct {
	began        time.Time
	answered     int
	down, silent []string
	refusals     map[string][]string // The nodes that gave each reason.
	skews        map[string]time.Duration
	// findings is nil on MCollective's middleware, where nodes are not asked for them.
	findings *nodeFindings
}

func (c *pingSurvey) add(r client.Result) {
	switch r.Outcome {
	case client.OK:
		c.answered++
		pong := decode[protocol.Pong](r)
		if c.findings != nil {
			c.findings.add(r.Sender, pong.Findings)
		}
		// The node read its clock after the request was sent, and rounded down to a whole second.
		if pong.Time != 0 {
			c.skews[r.Sender] = doctor.Skew(time.Unix(pong.Time, 0), c.began.Add(-time.Second), time.Now())
		}
	case client.Down:
		c.down = append(c.down, r.Sender)
	case client.Silent:
		c.silent = append(c.silent, r.Sender)
	default:
		c.refusals[r.Message] = append(c.refusals[r.Message], r.Sender)
	}
}

// examineFleet pings every node. It reports nodes that are down, silent or refusing, clocks that
// are wrong, identities that several hosts share, and what each node finds wrong with itself.
func (a *app) examineFleet(ctx context.Context, report *doctor.Report) {
	const (
		check       = "nodes"
		maxFindings = 10
		onThem      = "run mcod doctor on them"
	)
	found := pingSurvey{began: time.Now(), refusals: map[string][]string{}, skews: map[string]time.Duration{}}
	c, err := a.connect(ctx)
	if err == nil {
		ping := client.Request{Agent: client.PingAgent, Action: client.PingAction}
		ping.Online = new(false)
		if a.cfg.LegacyConnector() == "" {
			ping.Inputs = agents.Inputs{protocol.FindingsInput: json.RawMessage("true")}
			found.findings = new(nodeFindings)
		}
		_, err = c.Call(ctx, ping, client.Observer{Result: found.add})
	}
	if errors.Is(err, client.ErrNoTargets) {
		report.Warn(check, "no node is in this collective",
			"join one (mco token create, then mcod join TOKEN), or correct main_collective")
		return
	}
	if err != nil {
		report.Fail(check, "cannot ping the fleet: "+err.Error(), "correct what it names, then try mco ping")
		return
	}

	names := func(names []string) string { return someOf(slices.Sorted(slices.Values(names))) }
	if found.answered > 0 {
		report.OK(check, count(found.answered, "node")+" answered a signed ping")
	}
	if len(found.down) > 0 {
		report.Warn(check, "down: "+names(found.down), onThem+"; mco nodes forget removes one that is gone for good")
	}
	if len(found.silent) > 0 {
		report.Fail(check, "connected, but with no answer that this client can verify: "+names(found.silent),
			"read their logs and "+onThem+"; both ends need the same securityprovider, and each other's CA or key")
	}
	if found.findings != nil {
		found.findings.report(report)
	}
	reasons := slices.Sorted(maps.Keys(found.refusals))
	for _, reason := range reasons[:min(len(reasons), maxFindings)] {
		fix := onThem + ", and see that they trust this caller"
		if strings.Contains(reason, "clock skew") {
			fix = doctor.FixClock
		}
		report.Fail(check, fmt.Sprintf("%s refused a ping: %.300s", names(found.refusals[reason]), reason), fix)
	}
	worst := slices.SortedFunc(maps.Keys(found.skews), func(a, b string) int {
		return cmp.Compare(found.skews[b].Abs(), found.skews[a].Abs())
	})
	for _, node := range worst[:min(len(worst), maxFindings)] {
		report.Clock(node, found.skews[node])
	}

	nodes, _ := c.Nodes(ctx, client.Selection{}) // The broker checks report any failure to reach the roster.
	var duplicates []string
	for _, n := range nodes {
		if n.Connections > 1 {
			duplicates = append(duplicates, n.Identity)
		}
	}
	if len(duplicates) > 0 {
		report.Fail(check, "several hosts share each of these identities: "+names(duplicates),
			"mco nodes shows their addresses; join each copy under an identity of its own")
	}
}
