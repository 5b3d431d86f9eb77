//go:build chaos && linux

package chaos_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/wire/protocol"
)

// A run names one call on one node.
type run struct{ tag, node string }

// evidence is what the nodes and the brokers have recorded after the workload ends.
type evidence struct {
	ran     map[run]int
	audited map[run]int
	// jobs and records map a call's tag to its job's id, where that is known, and to the job's outcomes.
	jobs    map[string]string
	records map[string]map[string]client.Outcome
}

// A line is a marker or an audit entry.
type line struct {
	Event string
	ID    string `json:"request_id"`
	Data  struct{ Tag string }
}

func (s *site) gather(calls []*call) evidence {
	s.awaitJobs()
	// A listing has only the newest jobs, so ids come from mco and the audit logs.
	jobs := map[string]string{}
	for _, c := range calls {
		if c.job != "" {
			jobs[c.tag] = c.job
		}
	}
	e := evidence{ran: map[run]int{}, audited: map[run]int{}}
	for _, node := range s.Names {
		for text := range strings.Lines(fleettest.Read(s.t, s.NodeFile(node, "markers"))) {
			var l line
			fleettest.Check(s.t, json.Unmarshal([]byte(text), &l))
			e.ran[run{l.Data.Tag, node}]++
		}
		for text := range strings.Lines(fleettest.Read(s.t, s.NodeFile(node, "state", "audit.log"))) {
			var l line
			if err := json.Unmarshal([]byte(text), &l); err != nil && node != smallDiskNode {
				s.t.Errorf("%s has a broken audit line: %s", node, text)
			}
			if strings.HasPrefix(l.Data.Tag, "call-") {
				jobs[l.Data.Tag] = l.ID
			}
			if l.Event == "request" {
				e.audited[run{l.Data.Tag, node}]++
			}
		}
	}
	e.jobs, e.records = jobs, s.readRecords(jobs)
	return e
}

// awaitJobs waits until no job has a target that is running or queued.
func (s *site) awaitJobs() {
	c := s.Client()
	fleettest.Eventually(s.t, "every job has ended", func() bool {
		jobs, err := c.Jobs(s.t.Context(), 200)
		return err == nil && !slices.ContainsFunc(jobs, func(j client.JobSummary) bool {
			left := j.Targets + j.Counts[client.Queued]
			for _, n := range j.Counts {
				left -= n
			}
			return left > 0
		})
	})
}

func (s *site) readRecords(jobs map[string]string) map[string]map[string]client.Outcome {
	var (
		c, ctx  = s.Client(), s.t.Context()
		mu      sync.Mutex
		records = map[string]map[string]client.Outcome{}
		readers errgroup.Group
	)
	readers.SetLimit(8)
	for tag, id := range jobs {
		readers.Go(func() error {
			job, err := c.Job(ctx, id)
			if refusal, ok := errors.AsType[*protocol.Refusal](err); ok && refusal.Code == protocol.CodeNotFound {
				return nil
			}
			outcomes := map[string]client.Outcome{}
			if err == nil {
				_, err = job.Results(ctx, func(r client.Result) { outcomes[r.Sender] = r.Outcome })
			}
			mu.Lock()
			defer mu.Unlock()
			records[tag] = outcomes
			return err
		})
	}
	if err := readers.Wait(); err != nil {
		s.t.Errorf("reading the job records: %v", err)
	}
	return records
}

// findViolations compares what mco reported for each call with the evidence.
func findViolations(calls []*call, e evidence) (violations []string) {
	report := func(format string, args ...any) { violations = append(violations, fmt.Sprintf(format, args...)) }
	byTag := map[string]*call{}
	for _, c := range calls {
		byTag[c.tag] = c
		checkCall(c, e, func(format string, args ...any) {
			report("%s (mco %s on %v: exit %d, %v, stderr %q)", fmt.Sprintf(format, args...), strings.Join(c.args, " "), c.targets, c.code, c.outcomes, c.stderr)
		})
	}
	for r, times := range e.ran {
		if times > 1 {
			report("ran twice: %s ran %d times on %s", r.tag, times, r.node)
		}
		if e.audited[r] < times {
			report("%s ran on %s with no audit entry", r.tag, r.node)
		}
		if c := byTag[r.tag]; c != nil && (c.code == 1 || !slices.Contains(c.targets, r.node)) {
			report("%s ran on %s, which was not sent it (exit %d, stderr %q)", r.tag, r.node, c.code, c.stderr)
		}
	}
	slices.Sort(violations)
	return violations
}

func checkCall(c *call, e evidence, report func(string, ...any)) {
	switch {
	case c.problem != "":
		report("%s", c.problem)
		return
	case c.code < 0 || c.code > 3:
		report("it hung or crashed")
		return
	case c.code == 1:
		if len(c.outcomes) > 0 {
			report("exit 1 with outcomes")
		}
		return
	}
	record, recorded := e.records[c.tag]
	// A job that was not acknowledged may be stored late, without its first results.
	// Its record must still say nothing false.
	acknowledged := !strings.Contains(c.stderr, "no job record")
	if acknowledged && !recorded && e.jobs[c.tag] != "" {
		report("its job was acknowledged, and is lost")
	}
	allOK := true
	for _, node := range c.targets {
		ran := e.ran[run{c.tag, node}] > 0
		said, accounted := c.outcomes[node]
		allOK = allOK && said == client.OK
		if !accounted && !c.detached {
			report("%s has no outcome", node)
		}
		for source, outcome := range map[string]client.Outcome{"mco": said, "the job record": record[node]} {
			if outcome == client.OK && !ran || ran && (outcome == client.Down || outcome == client.Skipped || outcome == client.Denied) {
				report("%s says that %s is %s, but ran is %v", source, node, outcome, ran)
			}
		}
		// A node whose disk was full had the result only in memory, and may have died.
		if acknowledged && recorded && said == client.OK && record[node] != client.OK && node != smallDiskNode {
			report("the ok of %s is %s in the job record", node, record[node])
		}
		if said == client.Queued && !slices.Contains([]client.Outcome{client.OK, client.Failed, client.Denied, client.Silent}, record[node]) {
			report("the request that was queued for %s is lost", node)
		}
	}
	if !c.detached && allOK != (c.code == 0) {
		report("the exit status disagrees with the outcomes")
	}
}
