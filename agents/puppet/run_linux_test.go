//go:build puppet

package puppet_test

import (
	"strings"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/puppetroot"
)

func motd() string { return resource("File", "/tmp/motd", `"content": "hello"`) }

func TestRunsAndTheirSummaries(t *testing.T) {
	t.Parallel()
	s := newSite(t, "[agent]\nsplay = true\nsplaylimit = 1000d\n")
	tagged := `{"type": "File", "title": "/tmp/web", "tags": ["web"], "parameters": {"content": "web"}}`
	srv := s.startServer("8140", motd(), tagged)

	s.want(s.mco("puppet runonce --tail --noop"), 0, "Applied catalog", "would make changes: 2 resources out of sync")
	s.want(s.mco("puppet runonce --wait --tags web --ignoreschedules -E production"), 0, "1 resource changed")
	if s.Exists("/tmp/motd") || !s.Exists("/tmp/web") {
		t.Error("the runs did not keep to --noop and --tags")
	}
	s.want(s.mco("puppet runall 1 --skip_tags web"), 0, "1 resource changed")
	s.want(s.mco("rpc puppet last_run_summary logs=true --json"), 0, `"failed":false`, `"config_version":"v1"`,
		`"changed_resources":1`, `"type_distribution":{"File":2}`, `"level":"notice"`, `"msg":"Applied catalog in `)
	s.want(s.mco("puppet status"), 0, "Currently stopped; last completed run")

	// The server would give the node the catalog of another environment.
	srv.serve(resource("File", "/tmp/production", `"content": "x"`))
	s.want(s.mco("puppet runonce --wait -E feature"), 2, "'production' does not match", "'feature'")
	if s.Exists("/tmp/production") {
		t.Error("the catalog of another environment was applied")
	}

	srv.serve(resource("File", "/tmp/held", `"content": "x", "noop": true`))
	s.want(s.mco("puppet runonce --wait --json"), 0, `"result":"unchanged"`, "1 resource out of sync but set to noop")

	srv.serve(resource("Exec", "/bin/false", ""))
	s.want(s.mco("puppet runonce --wait --json"), 2, "'/bin/false' returned 1", `"failed_resources":1`, `"exitcode":4`)
	s.want(s.mco("puppet summary"), 0, "Last run failed:")

	// Puppet exits with 0 here, and its summary counts no failure.
	srv.serve(resource("Tidy", "/etc/passwd/x", ""))
	s.want(s.mco("puppet runonce --wait --json"), 2, "Failed to generate additional resources", `"exitcode":0`)
}

func TestARunThatFallsBackOnTheCachedCatalogFails(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	srv := s.startServer("8140")
	s.want(s.mco("puppet runonce --wait"), 2, "Syntax error")
	s.want(s.mco("rpc puppet last_run_summary --json"), 0, `"failed":true`, `"config_version":null`)
	srv.serve(motd())
	s.want(s.mco("puppet runonce --wait"), 0, "1 resource changed")

	// The code does not compile, so the canary fails and the other node is left alone.
	srv.serve()
	s.want(s.Run("mco", "puppet", "runonce", "--all", "--canary", "1"), 2, "cached catalog", "Syntax error", "1 skipped")
	s.want(s.mco("puppet status"), 0, "last run failed")
	s.want(s.mco("rpc puppet last_run_summary --json"), 0, `"failed":true`)
	s.wantData("", `"failed":true`)

	srv.stop()
	s.want(s.mco("puppet runonce --wait --use_cached_catalog"), 0, "made no changes")
	s.wantData("", `"failed":false`)

	// The server is down, and Puppet writes no report. It still corrects what has drifted.
	s.WriteFile("/etc/puppet/puppet.conf", "[agent]\nreport = false\n")
	s.awaitStatus("last completed run")
	s.WriteFile("/tmp/motd", "drifted")
	s.want(s.mco("puppet runall 1 --json"), 2, "cached catalog", "Connection refused", `"changed":true`)
	s.wantFile("/tmp/motd", "hello")
}

func TestTheCallersServerWinsOverPuppetsSettings(t *testing.T) {
	t.Parallel()
	s := newSite(t, "[agent]\nserver_list = puppet:8140\nserverport = 8140\n", "allow_server_override = true")
	usual, chosen := s.startServer("8140", motd()), s.startServer("8141", motd())
	s.want(s.mco("puppet runonce --wait --server puppet:8141"), 0, "1 resource changed")
	if usual.requests() != 0 || chosen.requests() != 1 {
		t.Errorf("the usual server was asked %d times, and the chosen one %d", usual.requests(), chosen.requests())
	}
}

func TestPuppetAndTheAgentShareOneLock(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	const reason = `kernel "work" in Zürich`
	s.want(s.mco("puppet disable", reason), 0, "Disabled")
	s.want(s.Run("puppet", "agent", "--test"), 1, "administratively disabled (Reason: '"+reason+"')")
	s.want(s.mco("puppet runonce"), 2, "Puppet is disabled: "+reason)
	s.want(s.mco("puppet enable"), 0, "Enabled")

	s.Run("puppet", "agent", "--disable", "by hand").Expect(0)
	s.want(s.mco("puppet status -v"), 0, "Currently disabled", "by hand")
	s.want(s.mco("puppet enable", "another"), 0, "Left disabled")
	s.want(s.mco("puppet enable", "by hand"), 0, "Enabled")
}

// Puppet takes seconds to start. In that time another run can begin, or somebody can disable it.
func TestARunThatPuppetSkips(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", "command = sh /tmp/slow-puppet agent", "statedir = "+stateDir,
		"publicdir = /var/cache/puppet/public")
	s.WriteFile("/tmp/slow-puppet", `touch /tmp/starting
until [ -e /tmp/go ]; do sleep 0.1; done
puppet "$@"
status=$?
touch /tmp/ended
exit $status
`)
	await := func(file string) {
		t.Helper()
		fleettest.Eventually(t, file+" exists", func() bool { return s.Exists(file) })
	}
	srv := s.startServer("8140", resource("Exec", "hold",
		`"provider": "shell", "command": "touch /tmp/go; until [ -e /tmp/ended ]; do sleep 0.1; done"`))

	call := s.Start("mco", "puppet", "runonce", "--wait", "-I", "node1.lab")
	await("/tmp/starting")
	s.Run("puppet", "agent", "--test").Expect(2)
	s.want(call.WaitFor(puppetroot.Patience), 0, "1 resource changed")
	if srv.requests() != 2 {
		t.Errorf("there were %d runs, want the other one and then the caller's", srv.requests())
	}

	s.Shell("rm /tmp/starting /tmp/go").Expect(0)
	call = s.Start("mco", "puppet", "runall", "1", "-I", "node1.lab")
	await("/tmp/starting")
	s.want(s.mco("puppet disable", "late"), 0)
	s.WriteFile("/tmp/go", "")
	s.want(call.WaitFor(puppetroot.Patience), 0, "Puppet is disabled: late", "Left out")
}

func TestTheDaemonIsSignalledAfterTheSplay(t *testing.T) {
	t.Parallel()
	// The daemon's own first run is splayed too, so it stays idle.
	s := newSite(t, "[agent]\nsplay = true\nsplaylimit = 1000d\nruninterval = 1000d\n", "splaylimit = 100000000")
	srv := s.startServer("8140", resource("Exec", "hold",
		`"provider": "shell", "command": "touch /tmp/running; until [ -e /tmp/go ]; do sleep 0.1; done"`))

	// A single run from cron writes the pid file as well, but would not act on a signal.
	s.Run("puppet", "agent", "--onetime").Expect(0)
	fleettest.Eventually(t, "there is a pid file", func() bool { return s.Exists("/run/puppet/agent.pid") })
	s.want(s.mco("puppet status --json"), 0, `"daemon_present":false`)
	s.Shell("pid=$(cat /run/puppet/agent.pid); kill -9 $pid; while kill -0 $pid; do sleep 0.1; done").Expect(0)

	daemon := s.Start("puppet", "agent", "--no-daemonize", "--verbose")
	s.awaitStatus("Currently idling")
	s.want(s.mco("puppet runonce --force"), 0, "Signalled the Puppet daemon")
	fleettest.Eventually(t, "the daemon runs", func() bool { return s.Exists("/tmp/running") })
	s.want(s.mco("puppet status --json"), 0, "Currently applying a catalog", `"daemon_present":true`)
	s.want(s.mco("puppet runonce --json"), 0, `"result":"running"`)
	s.WriteFile("/tmp/go", "")
	s.awaitStatus("Currently idling; last completed run")

	s.want(s.mco("puppet runonce"), 0, "The Puppet daemon will be signalled to run in ")
	s.want(s.mco("puppet runonce --json"), 0, `"result":"running"`)
	if signals := strings.Count(daemon.Stdout(), "Caught USR1"); signals != 1 {
		t.Errorf("the daemon got %d signals, want only that of the forced run", signals)
	}

	// A node that stops sends the signal first. The daemon's run gets no new catalog.
	srv.serve()
	s.lab.Stop()
	daemon.AwaitOutput("Using cached catalog")
	s.startLab("splaylimit = 2")
	s.awaitStatus("Currently idling; last run failed")

	srv.serve(motd())
	s.want(s.mco("puppet runonce"), 0, "Puppet daemon")
	s.awaitStatus("Currently idling; last completed run")
	s.wantFile("/tmp/motd", "hello")
}

// A catalog that upgrades or reconfigures Muster restarts the node during the run.
func TestARunIsReportedAcrossARestartOfTheNode(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	hold := resource("Exec", "hold",
		`"provider": "shell", "command": "touch /tmp/running; until [ -e /tmp/go ]; do sleep 0.1; done"`)
	srv := s.startServer("8140", hold)
	runAcrossRestart := func() fleettest.Result {
		s.Shell("rm -f /tmp/running /tmp/go").Expect(0)
		call := s.Start("mco", "puppet", "runall", "1", "-I", "node1.lab")
		fleettest.Eventually(t, "the run has begun", func() bool { return s.Exists("/tmp/running") })
		s.lab.Stop()
		s.startLab()
		s.WriteFile("/tmp/go", "")
		return call.WaitFor(puppetroot.Patience)
	}
	s.want(runAcrossRestart(), 0, "1 resource changed")
	srv.serve()
	s.want(runAcrossRestart(), 2, "cached catalog", "Syntax error")
}
