package mco

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/config"
	"example.org/muster/internal/doctor"
)

func doctorCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "doctor", Short: "Find what is wrong with this client or the fleet", Args: takes(0, 0),
		Long: `Checks the configuration, keys, file permissions, certificates, names, each
broker and the clock, then pings every node. It gives a fix for each finding, and
exits 2 if it finds a problem. On a node or a broker, run mcod doctor.`,
	}
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		a.holdWarnings() // Findings say the same.
		ctx, report := cmd.Context(), new(doctor.Report)
		if cfg := report.Load(ctx, config.Client, a.config); cfg != nil {
			report.Examine(ctx, cfg)
			loggedIn := func(f doctor.Finding) bool { return f.Check == "network" && f.Level == doctor.OK }
			if slices.ContainsFunc(report.Findings, loggedIn) {
				a.examineFleet(ctx, report)
			}
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		a.warnings.Lock()
		a.warnings.held = nil
		a.warnings.Unlock()
		if *asJSON {
			if err := a.printJSON(report.Findings); err != nil {
				return err
			}
		} else {
			styles := map[doctor.Level]style{doctor.OK: green, doctor.Warning: yellow, doctor.Problem: red}
			report.Print(a.stdout, func(level doctor.Level, text string) string { return a.stdout.paint(styles[level], text) })
		}
		return exit(report.ExitCode())
	}
	return cmd
}

// A census sorts the answers to a ping.
type census struct {
	began        time.Time
	answered     int
	down, silent []string
	refusals     map[string][]string // The nodes that gave each reason.
	skews        map[string]time.Duration
}

func (c *census) add(r client.Result) {
	switch r.Outcome {
	case client.OK:
		c.answered++
		// The node read its clock between the request and now, and dropped the fraction.
		if pong := decode[struct{ Pong int64 }](r).Pong; pong != 0 {
			c.skews[r.Sender] = doctor.Skew(time.Unix(pong, 0), c.began.Add(-time.Second), time.Now())
		}
	case client.Down:
		c.down = append(c.down, r.Sender)
	case client.Silent:
		c.silent = append(c.silent, r.Sender)
	default:
		c.refusals[r.Message] = append(c.refusals[r.Message], r.Sender)
	}
}

func (a *app) examineFleet(ctx context.Context, report *doctor.Report) {
	const (
		check     = "nodes"
		mostNamed = 10
		onThem    = "run mcod doctor on them"
	)
	found := census{began: time.Now(), refusals: map[string][]string{}, skews: map[string]time.Duration{}}
	c, err := a.connect(ctx)
	if err == nil {
		ping := client.Request{Agent: client.PingAgent, Action: client.PingAction}
		ping.Online = new(false)
		_, err = c.Call(ctx, ping, client.Observer{Result: found.add})
	}
	if errors.Is(err, client.ErrNoTargets) {
		report.Warn(check, "no node is in this collective", "join one (mco token create, then mcod join TOKEN), or correct main_collective")
		return
	} else if err != nil {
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
	reasons := slices.Sorted(maps.Keys(found.refusals))
	for _, reason := range reasons[:min(len(reasons), mostNamed)] {
		fix := onThem + ", and see that they trust this caller"
		if strings.Contains(reason, "clock skew") {
			fix = doctor.FixClock
		}
		report.Fail(check, fmt.Sprintf("%s refused a ping: %.300s", names(found.refusals[reason]), reason), fix)
	}
	worst := slices.SortedFunc(maps.Keys(found.skews), func(a, b string) int { return cmp.Compare(found.skews[b].Abs(), found.skews[a].Abs()) })
	for _, node := range worst[:min(len(worst), mostNamed)] {
		report.Clock(node, found.skews[node])
	}

	nodes, _ := c.Nodes(ctx, client.Selection{}) // Only a broker has a roster, and its own check has spoken.
	var clones []string
	for _, n := range nodes {
		if n.Connections > 1 {
			clones = append(clones, n.Identity)
		}
	}
	if len(clones) > 0 {
		report.Fail(check, "several hosts share each of these identities: "+names(clones), "mco nodes shows their addresses; join each copy under an identity of its own")
	}
}
