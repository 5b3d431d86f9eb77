//go:build chaos && linux

package chaos_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/config"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// A call is one run of mco, and what it said.
type call struct {
	tag      string
	args     []string
	targets  []string
	detached bool

	code     int
	stderr   string
	job      string // The job's id, if mco printed it.
	outcomes map[string]client.Outcome
	// problem is set if the output itself was wrong.
	problem string
}

// plan generates the nth call of a seed.
func (s *site) plan(seed uint64, n int) *call {
	r := rand.New(rand.NewPCG(seed, uint64(n)))
	c := &call{tag: fmt.Sprint("call-", n)}
	action := []string{"quick", "quick", "quick", "quick", "slow", "guarded"}[r.IntN(6)]
	c.args = []string{"rpc", "mark", action, "tag=" + c.tag, "--timeout", "3", "--nodes", "-"}
	size := 1 + r.IntN(3)
	switch kind := r.IntN(20); kind {
	case 0, 1:
		size, c.args = 4, append(c.args, "--batch", "2", "--batch-sleep", "0", "--max-failures", "0")
	case 2:
		size, c.args = 6, append(c.args, "--canary", "1", "--concurrency", "2", "--batch-sleep", "0")
	case 3, 4, 5:
		c.args = append(c.args, "--queue", "2h")
	case 6:
		c.detached, c.args = true, append(c.args, "--detach")
	}
	if !c.detached {
		c.args = append(c.args, "--json")
	}
	for _, i := range r.Perm(len(s.Names))[:size] {
		c.targets = append(c.targets, s.Names[i])
	}
	return c
}

func (s *site) run(c *call) {
	var stdout, stderr strings.Builder
	cmd := s.Command("mco", c.args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(strings.Join(c.targets, "\n")), &stdout, &stderr
	err := cmd.Start()
	if err == nil {
		hung := time.AfterFunc(2*fleettest.Patience, func() { _ = cmd.Process.Kill() }) // The status is then -1.
		err = cmd.Wait()
		hung.Stop()
	}
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		c.problem = err.Error()
		return
	}
	c.code, c.stderr, c.outcomes = cmd.ProcessState.ExitCode(), stderr.String(), map[string]client.Outcome{}
	if c.detached {
		c.job, _, _ = strings.Cut(stdout.String(), "\n")
		return
	}
	if _, rest, queued := strings.Cut(stdout.String(), "queued as job "); queued {
		c.job, _, _ = strings.Cut(rest, " ")
	}
	var results []client.Result
	if err := json.Unmarshal([]byte(stdout.String()), &results); err != nil {
		c.problem = "its output is not JSON: " + err.Error()
	}
	for _, r := range results {
		if _, twice := c.outcomes[r.Sender]; twice {
			c.problem = r.Sender + " has two outcomes"
		}
		c.outcomes[r.Sender] = r.Outcome
	}
}

// A repeater does what a broker could: it delivers one signed request again and
// again, also to later starts of its node.
type repeater struct {
	*site
	link *bus.Link
	cfg  *config.Config
	sent []repeat
}

type repeat struct {
	identity string
	envelope []byte
}

func (s *site) newRepeater() *repeater {
	cfg, err := config.Load(config.Options{Role: config.Client, File: s.UserConfig(s.User), Overrides: map[string]string{"connection_timeout": "60"}})
	fleettest.Check(s.t, err)
	endpoints, err := trust.Endpoints(cfg)
	fleettest.Check(s.t, err)
	link, err := bus.Dial(s.t.Context(), bus.Options{
		Endpoints: endpoints, Timeout: config.ConnectionTimeout.Get(cfg),
		Claim: protocol.Claim{Peer: protocol.Peer{Kind: protocol.KindCaller, Name: s.User}},
	})
	fleettest.Check(s.t, err)
	s.t.Cleanup(link.Close)
	return &repeater{site: s, link: link, cfg: cfg}
}

// replay signs one more request, then sends the last ten to their nodes' current processes.
func (p *repeater) replay(n int) {
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Second)
	defer cancel()
	conn, err := p.link.Current()
	if err != nil {
		return
	}
	now, err := bus.Ask(ctx, conn, protocol.OpPresence, protocol.PresenceQuery{Names: p.Names})
	identity := p.Names[n%len(p.Names)]
	if err != nil || len(now.Instances[identity]) == 0 {
		return
	}
	provider, err := trust.Provider(p.cfg, trust.Options{})
	fleettest.Check(p.t, err)
	req, err := protocol.Pack(protocol.Call{
		ID: protocol.NewID(), Mode: protocol.ModeRun, Scheme: provider.Scheme(), Caller: provider.Name(), Collective: "mcollective",
		Inbox: conn.Peer().Name, Agent: "mark", Action: "quick", Inputs: agents.Inputs{"tag": agents.Text(fmt.Sprint("repeat-", n))},
	}, nil)
	fleettest.Check(p.t, err)
	// Every other one is in the queued form, which a restart does not invalidate.
	d := protocol.Dispatch{Queued: len(p.sent)%2 == 1, Issued: protocol.At(time.Now()), Expires: protocol.At(time.Now().Add(10 * time.Minute))}
	target := protocol.Target{Identity: identity}
	if !d.Queued {
		target.Instance = now.Instances[identity][0]
	}
	d.Targets = protocol.NewTree([]protocol.Target{target}).Root()
	req, err = req.Sign(ctx, provider, d)
	fleettest.Check(p.t, err)

	p.sent = append(p.sent, repeat{identity, req.Encode()})
	for _, r := range p.sent[max(0, len(p.sent)-10):] {
		for _, instance := range now.Instances[r.identity] {
			_ = conn.Publish(protocol.RequestSubject(protocol.Target{Identity: r.identity, Instance: instance}), r.envelope) // The link may be cut.
		}
	}
}
