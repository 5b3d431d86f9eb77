//go:build legacy

package legacy

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

// A node takes the files that mco migrate writes, and serves both wires at once.
func TestMigratedNodeRunsRubyAgentsOverNATS(t *testing.T) {
	redis, port := startRedis(t), freePort(t)
	old := startFleet(t, "mcollective", redisSettings(redis)+pskSettings, "new")
	old.nodes["new1"].stop()
	from := filepath.Join(old.dir, "new1")
	migrated := run(nil, binary(t, "mco"), "migrate", from, "--keep-listening", "--broker", "127.0.0.1:"+port)
	fleettest.Check(t, holds(migrated.String(), "status 0", "Wrote "+from+"-nats", "deploy.rb: this agent runs in a child process"))

	// The new wire gets a provider of its own.
	keys, agents := makeKeys(t), filepath.Join(t.TempDir(), "mcollective", "agent")
	write(t, filepath.Join(from+"-nats", "server.cfg.d", "nats.cfg"), sslSettings(keys)+"agents = deploy,broken,late\nlibdir = "+agents+"/../..\n")
	start(t, nil, binary(t, "mcod"), "broker", "--config", write(t, filepath.Join(t.TempDir(), "broker.cfg"), "statedir = state\nbroker.port = "+port+"\n"))
	start(t, nil, binary(t, "mcod"), "--config", filepath.Join(from+"-nats", "server.cfg"))
	client := write(t, filepath.Join(t.TempDir(), "client.cfg"), sslSettings(keys)+"plugin.nats.pool.1.host = 127.0.0.1\nplugin.nats.pool.1.port = "+port+"\n")
	nats := func(args ...string) outcome {
		return run([]string{"MCO_CONFIG=" + client}, append([]string{binary(t, "mco")}, args...)...)
	}

	plan := words("rpc deploy plan app=café count=21 share=1 -I new1")
	expect(t, nats, plan, 0, "café x42 1.0 on web in eu", "Echoed: hello", "Summary of Plan")
	expect(t, old.ours, plan, 0, "café x42 1.0 on web in eu")
	expect(t, old.ours, words("rpc rpcutil ping -I /new/ -I ghost --online --json"), 2, `"down"`, `"ok"`)
	expect(t, nats, words("rpc deploy script word=hi --json --all"), 0, `"word":"hi"`, `"action":"script"`)
	expect(t, nats, words("rpc deploy refuse --all"), 2, "not today, cert")
	expect(t, nats, words("rpc deploy plan app=Shop count=1"), 1, "must match")
	expect(t, nats, words("rpc deploy plan app=shop count=1 noop=true --all"), 2, `"noop"`)
	fleettest.Check(t, holds(read(filepath.Join(from, "state", "audit.log")), `"via":"nats"`, `"via":"legacy redis psk"`, "cert=alice", "uid="))

	// Agents that arrive later are found, and one that does not load says where.
	ddl := read(testdata(t, "site/mcollective/agent/deploy.ddl"))
	write(t, filepath.Join(from+"-nats", "policies", "late.policy"), "policy default allow\n")
	write(t, filepath.Join(agents, "broken.ddl"), ddl)
	write(t, filepath.Join(agents, "broken.rb"), "\nraise 'no database'\n")
	write(t, filepath.Join(agents, "late.ddl"), ddl)
	write(t, filepath.Join(agents, "late.rb"), "class MCollective::Agent::Late < MCollective::RPC::Agent\n  action('refuse') { exit!(7) }\nend\n")
	expect(t, nats, words("rpc rpcutil agent_inventory --json"), 0, "broken.rb:2: no database")
	expect(t, nats, words("rpc late refuse --all"), 2, "status 7")
	expect(t, old.ours, words("rpc late refuse --all"), 2, "sent unchecked", "status 7")
}

func TestOldDaemonFlags(t *testing.T) {
	dir := t.TempDir()
	link, pidFile := filepath.Join(dir, "mcollectived"), filepath.Join(dir, "pid")
	fleettest.Check(t, os.Symlink(binary(t, "mcod"), link))
	settings := stompSettings("activemq", freePort(t)) + "statedir = state\nlogfile = log\nagents = rpcutil\ndaemonize = 1\nplugin.psk = changemeplease\n"
	command := []string{link, "--pid=" + pidFile, "--daemonize", "-c", write(t, filepath.Join(dir, "server.cfg"), settings)}

	fleettest.Check(t, holds(run(nil, command...).String(), "status 0"))
	pid, err := strconv.Atoi(strings.TrimSpace(read(pidFile)))
	fleettest.Check(t, err)
	t.Cleanup(func() {
		fleettest.Check(t, syscall.Kill(pid, syscall.SIGTERM))
		eventually(t, patience, func() error {
			if _, err := os.Stat(pidFile); !errors.Is(err, os.ErrNotExist) {
				return fmt.Errorf("the pid file is still there: %w", err)
			}
			return nil
		})
	})
	eventually(t, patience, func() error {
		return holds(read(filepath.Join(dir, "log")), "daemonize has no effect", "well-known key", "not connected to MCollective's middleware")
	})
	fleettest.Check(t, holds(run(nil, append(command, "--no-daemonize")...).String(), "status 1", "already running"))

	sshkey := write(t, filepath.Join(t.TempDir(), "server.cfg"), settings+"securityprovider = sshkey\n")
	fleettest.Check(t, holds(run(nil, link, "--config", sshkey).String(), "status 1", "authenticates nothing", "mco migrate"))
}
