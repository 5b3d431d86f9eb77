//go:build unix

// Package history_test searches the history of real fleets, on one broker and on three.
package history_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

const one, two, three = "node1.lab", "node2.lab", "node3.lab"

type outcomes = map[string]client.Outcome

// A site is a lab of three nodes, with the users admin and alice. Nodes and users try every broker.
type site struct {
	*fleettest.Fleet
	t       *testing.T
	cluster *fleettest.Cluster
	brokers []*fleettest.Process
}

// onOneAndThree runs a test on one broker and on three, which have some settings.
func onOneAndThree(t *testing.T, settings []string, test func(t *testing.T, s *site)) {
	t.Parallel()
	for name, brokers := range map[string]int{"one broker": 1, "three brokers": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := fleettest.New(t, "--nodes", "3", "--agents", "shell", "--user", "admin", "--user", "alice")
			s := &site{Fleet: f, t: t, cluster: f.Cluster(), brokers: make([]*fleettest.Process, brokers)}
			if brokers > 1 {
				s.cluster.Join()
			}
			files := []string{f.UserConfig("admin"), f.UserConfig("alice")}
			for _, node := range f.Names {
				files = append(files, f.NodeFile(node, "server.cfg"))
			}
			for i := range brokers {
				f.Append(s.cluster.Config(i), settings...)
				for n, file := range files {
					f.Append(file, fmt.Sprintf("plugin.nats.pool.%d.host = 127.0.0.1", i+1),
						fmt.Sprintf("plugin.nats.pool.%d.port = %s", i+1, s.cluster.Ports[(n+i)%brokers]))
				}
			}
			s.startBrokers()
			for _, node := range f.Names {
				f.StartNode(node)
			}
			f.AwaitOnline(f.Names...)
			test(t, s)
		})
	}
}

func (s *site) startBrokers() {
	ready := "the broker is listening"
	if len(s.brokers) > 1 {
		ready = "the cluster's store is open"
	}
	for i := range s.brokers {
		s.brokers[i] = s.cluster.Launch(i)
	}
	for _, broker := range s.brokers {
		broker.AwaitOutput(ready)
	}
}

func (s *site) list(flags ...string) (entries []client.HistoryEntry) {
	s.t.Helper()
	listed := s.MCO(append([]string{"jobs", "list", "--json"}, flags...)...).Expect(0)
	fleettest.Check(s.t, json.Unmarshal([]byte(listed.Stdout), &entries))
	return entries
}

// run runs mco, and returns the id of the job or run that it made.
func (s *site) run(code int, args ...string) string {
	s.t.Helper()
	s.MCO(args...).Expect(code)
	return s.list("--limit", "1")[0].ID
}

// expect checks which jobs some flags find, newest first.
func (s *site) expect(flags string, want ...string) {
	s.t.Helper()
	var got []string
	for _, e := range s.list(strings.Fields(flags)...) {
		got = append(got, e.ID)
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("mco jobs list %s found %v, want %v", flags, got, want)
	}
}

// awaitDropped makes calls until a job's record has gone.
func (s *site) awaitDropped(id string) {
	s.t.Helper()
	fleettest.Eventually(s.t, "the record is dropped", func() bool {
		return strings.Contains(s.MCO("jobs", "show", id).Stderr, "outputs were dropped")
	})
}

const playbook = `version: 1
inputs:
  build: {}
nodes:
  first: {identities: node1.lab}
  last: {identities: node3.lab}
steps:
  - {name: fetch, action: shell.run, nodes: first, inputs: {command: "echo fetching"}}
  - {name: check, action: rpcutil.get_fact, nodes: last, inputs: {fact: role}}
`

func TestEveryFlagFindsJobsBeforeAndAfterTheirRecordsGo(t *testing.T) {
	onOneAndThree(t, nil, func(t *testing.T, s *site) {
		ping := s.run(0, "rpc", "rpcutil", "ping", "--all")
		s.User = "alice"
		command := "test $" + fleettest.NodeVariable + " != " + two
		mixed := s.run(2, "shell", "run", command, "-I", one, "-I", two, "--reason", "Ticket OPS-12")
		file := filepath.Join(s.Dir, "ship.yaml")
		s.Append(file, playbook)
		run := s.run(0, "playbook", "run", file, "build=4.2", "--reason", "release")
		s.User = "admin"
		s.Nodes[three].Stop()
		s.AwaitOnline(one, two)
		queued := s.run(2, "shell", "run", "echo later", "-I", three, "--queue", "1h")

		check := func() {
			s.expect("", queued, run, mixed, ping)
			s.expect("--node node2", mixed, ping)
			s.expect("--node NODE3.lab --caller alice", run)
			s.expect("--caller cert=admin", queued, ping)
			s.expect("--action shell.run --caller alice", run, mixed)
			s.expect("--action playbook", run)
			s.expect("--action get_fact --node node1")
			s.expect("--outcome failed", mixed)
			s.expect("--outcome failed --node node2", mixed)
			s.expect("--outcome failed --node node1")
			s.expect("--changing --node node3", queued)
			s.expect("--search ops-12", mixed)
			s.expect("--search fetching", run)
			s.expect("--search build=4.2 --node node3", run)
			s.expect("--since 1h --until 0s --limit 1", queued)
			s.expect("--until 1h")
			s.MCO("jobs", "list", "--node", "node2").
				Expect(0, "node2.lab failed of 2 nodes", "command='test $", "-I node1.lab", "--reason 'Ticket OPS-12'")
			s.MCO("jobs", "list").Expect(0, "playbook ship", "build=4.2 --reason release")
			s.MCO("jobs", "show", mixed, "--json").Expect(2, `"reason":"Ticket OPS-12"`, `"identities":["node1.lab"`).
				ExpectOutcomes(outcomes{one: client.OK, two: client.Failed})
			s.User = "alice"
			s.expect("", run, mixed)
			s.MCO("jobs", "show", ping).Expect(1, "no job that you may see")
			s.User = "admin"
		}
		check()

		t.Log("the records expire, except that of the queued job")
		for i, broker := range s.brokers {
			broker.Stop()
			s.Append(s.cluster.Config(i), "broker.jobs.max_age = 1s")
		}
		s.startBrokers()
		s.awaitDropped(run)
		s.awaitDropped(mixed)
		check()
		s.MCO("jobs", "show", mixed[:6]).Expect(2, "Reason: Ticket OPS-12", "failed: the node's reply was dropped\n    "+two)
		s.MCO("jobs", "show", mixed, "--columns", "stdout", "--json").Expect(1, "cannot go with --json")
		s.MCO("jobs", "show", run, "--format", "csv").Expect(1, "give the id of a step's job")
		s.MCO("jobs", "show", run).Expect(2, "command='echo fetching'", "rpcutil get_fact", three)
		s.MCO("jobs", "retry", mixed).Expect(1, "has dropped the record")

		t.Log("a late reply changes the entry")
		s.expect("--outcome queued", queued)
		s.StartNode(three)
		s.awaitDropped(queued)
		s.expect("--outcome queued")
		s.expect("--outcome ok --node node3 --changing", queued)

		t.Log("a backup has the history, and the restored store adds to it")
		backup := filepath.Join(s.Dir, "backup")
		s.Run("mcod", "broker", "backup", backup, "--config", s.cluster.Config(0)).Expect(0)
		for i, broker := range s.brokers {
			broker.Kill()
			fleettest.Check(t, os.RemoveAll(filepath.Join(s.Dir, fmt.Sprint("state", i))))
		}
		s.Run("mcod", "broker", "restore", backup, "--config", s.cluster.Config(0)).Expect(0)
		s.startBrokers()
		s.AwaitOnline(s.Names...)
		after := s.run(0, "shell", "run", "true", "-I", one)
		s.awaitDropped(after)
		s.expect("", after, queued, run, mixed, ping)
	})
}

func TestTwoLargeCallsEvictNoOtherJob(t *testing.T) {
	onOneAndThree(t, []string{"broker.jobs.max_size = 2M"}, func(t *testing.T, s *site) {
		small := s.run(0, "rpc", "shell", "run", "command=echo kept", "-I", one)
		large := func() string {
			return s.run(0, "rpc", "shell", "run", `command=head -c 500000 /dev/zero | tr '\0' x`, "--all", "--json")
		}
		first, second := large(), large()
		fleettest.Eventually(t, "the first large job makes room", func() bool { return s.MCO("jobs", "show", first).Code != 0 })
		s.expect("", second, first, small)
		s.MCO("jobs", "show", small, "--json").Expect(0, `"stdout":"kept\n"`)
		s.MCO("jobs", "show", first, "--json").Expect(2, `"outputs_dropped":true`).
			ExpectOutcomes(outcomes{one: client.OK, two: client.OK, three: client.OK})
	})
}

func TestAFloodOfChangingCallsEvictsNoOtherCallersHistory(t *testing.T) {
	settings := []string{"broker.history.max_size = 12K", "broker.jobs.max_age = 1s"}
	onOneAndThree(t, settings, func(t *testing.T, s *site) {
		s.User = "alice"
		hers := s.run(0, "shell", "run", "echo by hand", "-I", one)
		s.User = "admin"
		const flood = 20
		c := s.Client()
		for range flood {
			noise := make([]byte, 450)
			rand.Read(noise)
			_, err := c.Call(t.Context(), client.Request{
				Agent: "shell", Action: "run", Selection: client.Selection{Nodes: []string{one}},
				Inputs: map[string]json.RawMessage{"command": fmt.Appendf(nil, `": %x"`, noise)},
			}, client.Observer{})
			fleettest.Check(t, err)
		}
		fleettest.Eventually(t, "the flood makes room", func() bool { return len(s.list("--caller", "admin")) < flood })
		s.expect("--caller alice", hers)
	})
}

func TestPollsBuryNothing(t *testing.T) {
	onOneAndThree(t, []string{"broker.jobs.max_count = 40", "broker.jobs.max_age = 1h", "broker.jobs.max_size = 512K"},
		func(t *testing.T, s *site) {
			person := s.run(0, "shell", "run", "echo by hand", "-I", one)
			c := s.Client()
			var ids []string
			for range 30 {
				for _, req := range []client.Request{
					{Agent: "rpcutil", Action: "ping"},
					{Agent: "shell", Action: "run", Selection: client.Selection{Nodes: s.Names}, Inputs: map[string]json.RawMessage{"command": []byte(`"true"`)}},
				} {
					summary, err := c.Call(t.Context(), req, client.Observer{})
					fleettest.Check(t, err)
					ids = append(ids, summary.ID)
				}
			}
			s.awaitDropped(ids[20])
			s.MCO("jobs", "show", person).Expect(0, "by hand")
			table := s.MCO("jobs", "list").Expect(0, "echo by hand", ids[59][:12], ids[58][:12], "(poll)", "--fold=false")
			if lines := strings.Count(table.Stdout, "\n"); lines != 4 {
				t.Errorf("the table has %d lines, want a heading and three jobs: %v", lines, table)
			}

			t.Log("the pages of --json have every job once")
			var got []string
			for flags := []string{"--limit", "25"}; ; {
				page := s.MCO(append([]string{"jobs", "list", "--json"}, flags...)...).Expect(0)
				for _, id := range regexp.MustCompile(`"id":"(\w+)"`).FindAllStringSubmatch(page.Stdout, -1) {
					got = append(got, id[1])
				}
				next := regexp.MustCompile(`There are more: add --cursor (\S+)`).FindStringSubmatch(page.Stderr)
				if next == nil {
					break
				}
				flags = []string{"--limit", "25", "--cursor", next[1]}
			}
			slices.Reverse(ids)
			if want := append(ids, person); !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
}

func TestTheListingShowsNoSecretAndKeepsTextAsText(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "1", "--agents", "filemgr")
	file := filepath.Join(f.Dir, "a\r\x1b[2J (approved by cert=bob)")
	f.MCO("rpc", "filemgr", "put", "file="+file, "content=hunter2", "mode=0600", "--all").Expect(0)
	for _, flags := range [][]string{nil, {"--json"}} {
		listed := f.MCO(append([]string{"jobs", "list"}, flags...)...).Expect(0, "content")
		if strings.Contains(listed.Stdout, "hunter2") || strings.Contains(listed.Stdout, "\x1b") ||
			strings.Count(listed.Stdout, "\n") > 2 {
			t.Errorf("got %v", listed)
		}
	}
	f.MCO("jobs", "list", "-v").Expect(0, `file='/`, `\x1b[2J (approved by cert=bob)' mode=0600 content=(sensitive)`)
	f.MCO("jobs", "list", "--search", "hunter2").Expect(0, "No job that you may see matches")
}

func TestAJobThatDoesNotVerifyStaysListed(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "1", "--agents", "shell", "--user", "admin", "--user", "alice")
	f.User = "alice"
	f.MCO("shell", "run", "echo before", "--all").Expect(0)
	f.User = "admin"
	if listed := f.MCO("jobs", "list", "--caller", "alice").Expect(0); strings.Contains(listed.Stdout, "unverified") {
		t.Errorf("got %v", listed)
	}
	// The administrator trusts the callers of another site.
	otherCA := filepath.Join(fleettest.New(t, "--nodes", "1").Dir, "credentials", "caller-ca.pem")
	f.Append(f.UserConfig("admin"), "plugin.x509.caller_ca = "+otherCA)
	f.MCO("jobs", "list", "--caller", "alice").Expect(0, "cert=alice", "(unverified) command='echo before'")
}
