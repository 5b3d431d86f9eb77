//go:build chaos && linux

package chaos_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/bundle"
	"example.org/muster/internal/testkit/fleettest"
)

// A pusher pushes one new bundle after another while the workload runs. The bundles have only data,
// so the nodes keep their own policies and agents, but every push reloads those under running actions.
type pusher struct {
	*site
	client *client.Client
	dir    string
	// contents has the data of each push, by its digest.
	contents map[string]string
	outcomes map[client.Outcome]int
	// checked counts the outcomes that were compared with the node's own report.
	checked int
}

// startPushing returns a function that stops the pushes, and checks where they have left the nodes.
func (s *site) startPushing() (finish func()) {
	p := &pusher{
		site: s, client: s.Client(), dir: s.t.TempDir(), contents: map[string]string{}, outcomes: map[client.Outcome]int{},
	}
	fleettest.Check(s.t, os.Mkdir(filepath.Join(p.dir, "data"), 0o755))
	ctx, stop := context.WithCancel(s.t.Context())
	done := make(chan struct{})
	s.t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for ok := true; ok; ok = retry.Sleep(ctx, 3*time.Second) {
			if _, err := p.push(); err != nil {
				s.t.Error(err)
			}
		}
	}()
	return func() {
		stop()
		<-done
		p.expectConvergence()
		p.client.Close()
	}
}

// push pushes new content, in turn to all nodes at once and in batches, and checks mco's account of it.
func (p *pusher) push() (allOK bool, err error) {
	number := len(p.contents)
	content := fmt.Sprintf("push: %d\npadding: %s\n", number, strings.Repeat("x", 20_000))
	if err := os.WriteFile(filepath.Join(p.dir, "data", "push.yaml"), []byte(content), 0o644); err != nil {
		return false, err
	}
	b, err := client.ReadBundle(p.dir)
	if err != nil {
		return false, err
	}
	p.contents[b.Digest] = content
	args := []string{"bundle", "push", p.dir, "--all", "--json"}
	if number%2 == 1 {
		args = append(args, "--batch", "2", "--batch-sleep", "0", "--max-failures", "100%")
	}
	out, exitErr := p.Command("mco", args...).Output()
	var results []client.Result
	if len(out) > 0 { // It is empty if nothing was sent.
		if err := json.Unmarshal(out, &results); err != nil {
			return false, fmt.Errorf("push %d printed %q: %w", number, out, err)
		}
	}
	if len(results) != 0 && len(results) != len(p.Names) {
		return false, fmt.Errorf("push %d has %d outcomes", number, len(results))
	}
	reports := p.reports()
	for _, r := range results {
		p.outcomes[r.Outcome]++
		report, answered := reports[r.Sender]
		// A node that was down may have caught up, and nothing is known of one that was silent.
		if !answered || r.Outcome == client.Down || r.Outcome == client.Silent {
			continue
		}
		p.checked++
		if has := report.Digest.String() == b.Digest; has != (r.Outcome == client.OK) {
			return false, fmt.Errorf("push %d was %s on %s (%s), which reports %+v", number, r.Outcome, r.Sender, r.Message, report)
		}
	}
	return exitErr == nil, nil
}

// reports returns what the nodes that answer say of their bundles.
func (p *pusher) reports() map[string]bundle.Report {
	reports := map[string]bundle.Report{}
	req := client.Request{Agent: bundle.Agent, Action: bundle.Status, NoRecord: true, Timeout: 3 * time.Second}
	// A call that fails leaves every node without a report.
	_, _ = p.client.Call(p.t.Context(), req, client.Observer{Result: func(r client.Result) {
		var report bundle.Report
		if r.Outcome == client.OK && json.Unmarshal(r.Data, &report) == nil {
			reports[r.Sender] = report
		}
	}})
	return reports
}

// expectConvergence requires that every node gets the current bundle by itself and has its files whole,
// and that a further push then reaches all of them.
func (p *pusher) expectConvergence() {
	p.awaitReady()
	status, err := p.client.BundleStatus(p.t.Context(), client.Selection{})
	fleettest.Check(p.t, err)
	var current uint64
	for _, b := range status.Bundles {
		if b.State == client.BundleCurrent {
			current = b.Serial
		}
	}
	p.t.Logf("%d pushes: outcomes %v, %d of them checked; bundle %d is current", len(p.contents), p.outcomes, p.checked, current)
	if current == 0 || p.checked == 0 {
		p.t.Error("too few pushes succeeded to prove anything")
		return
	}
	for _, node := range p.Names {
		var report bundle.Report
		fleettest.Eventually(p.t, node+" has the current bundle or a later one", func() bool {
			report = p.reports()[node]
			return report.Serial >= current && report.Pending.Serial == 0
		})
		file := p.NodeFile(node, "state", "bundles", fmt.Sprint(report.Serial), "data", "push.yaml")
		if fleettest.Read(p.t, file) != p.contents[report.Digest.String()] {
			p.t.Errorf("%s has other data than that of %v", node, report.BundleID)
		}
	}
	if allOK, err := p.push(); err != nil || !allOK {
		p.t.Errorf("a push without faults failed: %v", err)
	}
	p.MCO("bundle", "status").Expect(0)
}
