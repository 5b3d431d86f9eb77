//go:build unix

package puppet

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"example.org/muster/agents"
	"example.org/muster/internal/testkit/agenttest"
)

// A node is the agent with a stand-in Puppet, whose files are under root. The tests that are
// tagged "puppet" run the real one.
type node struct {
	t       *testing.T
	agent   agenttest.Agent
	root    string
	standIn string
}

func newNode(t *testing.T, extra ...string) node {
	t.Helper()
	n := node{t: t, root: t.TempDir()}
	var err error
	n.standIn, err = filepath.Abs("testdata/puppet")
	if err != nil {
		t.Fatal(err)
	}
	settings := map[string]string{
		"command": "'" + n.standIn + "' agent",
		"config":  n.path("puppet.conf"),
	}
	for _, setting := range extra {
		key, value, _ := strings.Cut(setting, "=")
		settings[key] = strings.ReplaceAll(value, "ROOT", n.root)
	}
	n.agent = agenttest.Start(t, Factory(), settings)
	return n
}

func (n node) path(name string) string    { return filepath.Join(n.root, name) }
func (n node) write(name, content string) { agenttest.Write(n.t, n.path(name), content, 0o644) }

func (n node) read(name string) string {
	content, _ := os.ReadFile(n.path(name)) // A missing file reads as empty.
	return string(content)
}

func (n node) call(action string, inputs ...string) agenttest.Reply {
	n.t.Helper()
	return n.agent.Call(action, inputs...)
}

func (n node) awaitRuns(count int) {
	n.t.Helper()
	agenttest.Await(n.t, "Puppet has run", func() bool {
		return strings.Count(n.read("runs"), "end") == count && n.call("status").Text("applying") == "false"
	})
}

func (n node) wantCall(arguments string) {
	n.t.Helper()
	if calls := n.read("calls"); !strings.Contains(calls, arguments) {
		n.t.Errorf("Puppet was not called with %q, but with:\n%s", arguments, calls)
	}
}

func TestInactiveWithoutPuppet(t *testing.T) {
	_, err := Factory().New(t.Context(), agents.Host{
		Settings: map[string]string{"command": "/nonexistent/puppet agent"},
	})
	if err == nil || !strings.Contains(err.Error(), "/nonexistent/puppet is not installed") {
		t.Errorf("got %v", err)
	}
}

func TestLocking(t *testing.T) {
	n := newNode(t)
	n.call("status").OK("enabled=true", "status=stopped", "lastrun=0", "since_lastrun=null",
		"message=Currently stopped; never run")
	n.call("enable").OK("changed=false", "enabled=true")
	n.call("disable", "noop=true").OK("changed=true", "enabled=true")
	n.call("disable", `message=kernel "work"; $HOME`).OK("changed=true", "enabled=false")
	n.call("disable", "message=second").OK("changed=false", "enabled=false")
	if got := n.read("state/agent_disabled.lock"); got != `{"disabled_message":"kernel \"work\"; $HOME"}` {
		t.Errorf("the lock holds %s", got)
	}
	n.agent.Data("puppet", "").OK("enabled=false", "status=disabled").
		Only("applying", "daemon_present", "disable_message", "enabled", "idling", "lastrun", "status")
	n.agent.Data("resource", "").Only("lastrun", "managed")
	n.call("runonce").Fails("disabled: kernel", "result=disabled", "changed=false")
	n.call("runonce", "skip_disabled=true").OK("result=disabled", "changed=false")
	n.call("enable", "message=second").OK("changed=false", "enabled=false")
	n.call("enable", "noop=true").OK("changed=true", "enabled=false")
	n.call("enable").OK("changed=true", "enabled=true")

	n.write("state/agent_disabled.lock", "")
	n.call("status").OK("enabled=false", "disable_message=")
	if got := strings.Count(n.read("calls"), "config print"); got != 1 {
		t.Errorf("Puppet was asked for its settings %d times", got)
	}
	n.write("puppet.conf", "[agent]\n")
	n.call("status").OK()
	if got := strings.Count(n.read("calls"), "config print"); got != 2 {
		t.Error("Puppet was not asked again after puppet.conf changed")
	}
}

func TestARunInProgress(t *testing.T) {
	n := newNode(t)
	n.agent.RefusesKill("runonce", "wait=true")
	n.write("hold", "")
	n.call("runonce", "wait=true", "timeout=3").Fails("goes on", "result=running")
	n.call("status").OK("applying=true", "status=applying a catalog")
	n.call("runonce").OK("result=running", "changed=false", "initiated_at=0")
	n.call("runonce", "tags=web").Fails("wait=true would run after it")
	n.call("runonce", "wait=true", "timeout=0.3").Fails("already in progress")
	defer time.AfterFunc(300*time.Millisecond, func() { os.Remove(n.path("hold")) }).Stop()
	n.call("runonce", "wait=true").OK("result=unchanged")
	if got := n.read("runs"); got != "start\nend\nstart\nend\n" {
		t.Errorf("the runs were:\n%s", got)
	}
}

func TestOptions(t *testing.T) {
	n := newNode(t, "allow_server_override=yes")
	n.call("runonce", "tags=a-b.c, x::y", "skip_tags=z", "environment=dev_1", "noop=false", "ignoreschedules=true",
		"server=[fd00::1]:8141").OK()
	n.awaitRuns(1)
	n.wantCall("--splay --splaylimit 30 --no-noop --ignoreschedules --tags a-b.c,x::y --skip_tags z --environment " +
		"dev_1 --strict_environment_mode --server_list= --no-use_srv_records --server fd00::1 --serverport 8141\n")
	for _, bad := range [][]string{
		{"force=true", "splay=true"}, {"tags=--x"}, {"tags=a\n--b"}, {"environment=../x"}, {"server=-x"},
		{"splaylimit=-1"},
	} {
		n.call("runonce", bad...).Invalid("")
	}
	newNode(t).call("runonce", "server=other").Fails("allow_server_override")
}

func TestStalePIDFilesAreIgnored(t *testing.T) {
	n := newNode(t)
	// This process is alive, but is not Puppet: USR1 would end it.
	n.write("agent.pid", strconv.Itoa(os.Getpid()))
	n.write("state/agent_catalog_run.lock", strconv.Itoa(os.Getpid()))
	n.call("status").OK("daemon_present=false", "applying=false")
}

func TestReadingPuppetsFiles(t *testing.T) {
	n := newNode(t, "statedir=ROOT/state", "publicdir=ROOT/public")
	n.write("state/last_run_summary.yaml", "version: {config: old}\ntime: {last_run: 1}\n")
	if err := os.Chtimes(n.path("state/last_run_summary.yaml"), time.Time{}, time.Unix(1, 0)); err != nil {
		t.Fatal(err)
	}
	n.call("last_run_summary").OK("config_version=old", "failed=false", "total_resources=0")
	n.write("public/last_run_summary.yaml",
		"---\r\nversion:\r\n  config: 1700000000\r\nresources: {total: 3, corrective_change: 1}\r\ntime: {total: "+
			"2.5, last_run: 1700000009}\r\n")
	n.write("state/resources.txt", "file[/etc/motd]\r\nfile[/a[1]]\r\napache::vhost[www]\r\n\r\n")
	n.write("state/last_run_report.yaml", `--- !ruby/object:Puppet::Transaction::Report
logs:
- level: notice
  message: "Applied catalog\n"
  source: Puppet
  time: '2023-11-14T23:13:20.123456789+01:00'
- !ruby/object:Puppet::Util::Log
  level: !ruby/sym err
  message: old
  source: Puppet
  time: 2023-11-14 22:13:21.5 +00:00
`)
	n.call("last_run_summary", "logs=true").
		OK("config_version=1700000000", "lastrun=1700000009", "corrected_resources=1", "total_time=2.5",
			`type_distribution={"Apache::Vhost":1,"File":2}`,
			`logs=[{"time":1700000000,"time_utc":1700000000,"level":"notice","source":"Puppet","msg":"Applied catalog"},`+
				`{"time":1700000001,"time_utc":1700000001,"level":"err","source":"Puppet","msg":"old"}]`)
	n.agent.Data("resource", "File[/etc/motd]").OK("managed=true", "total_resources=3")
	n.agent.Data("resource", "File[/etc/hosts]").OK("managed=false")
	n.agent.Data("resource", "/etc/motd").Fails("a reference such as")

	// A name counts only if its resource is managed, and need not be text.
	n.write("client_data/catalog/node.json", `{"resources": [
		{"type": "File", "title": "/a[1]", "parameters": {"path": "/etc/hosts"}},
		{"type": "File", "title": "/etc/motd", "parameters": {"path": {"__ptype": "Deferred"}}},
		{"type": "File", "title": "unmanaged", "parameters": {"path": "/etc/issue"}}]}`)
	n.agent.Data("resource", "File[/etc/hosts]").OK("managed=true")
	n.agent.Data("resource", "File[/etc/issue]").OK("managed=false")
	n.write("client_data/catalog/node.json", "{")
	n.agent.Data("resource", "File[/etc/hosts]").Fails("is damaged")

	// Only the report's own keys count, and only if it is not of an earlier run.
	n.write("state/last_run_report.yaml", "logs:\r\n- message: |\r\n    status: failed\r\nstatus: changed\r\n")
	n.call("last_run_summary").OK("failed=false")
	n.write("state/last_run_report.yaml", "a: "+strings.Repeat("x", 1<<20)+"\r\ncached_catalog_status: on_failure\r\n")
	n.call("last_run_summary").OK("failed=true")
	if err := os.Chtimes(n.path("state/last_run_report.yaml"), time.Time{}, time.Unix(1, 0)); err != nil {
		t.Fatal(err)
	}
	n.call("last_run_summary").OK("failed=false")

	n.write("public/last_run_summary.yaml", "version: [")
	n.call("last_run_summary").Fails("public/last_run_summary.yaml")
	n.call("status").OK("status=stopped", "since_lastrun=null")
	if calls := n.read("calls"); calls != "" {
		t.Errorf("with statedir set, Puppet was still called: %s", calls)
	}
}

func TestResource(t *testing.T) {
	newNode(t).call("resource", "type=host", "name=a").Fails("is off")
	newNode(t, "resource_type_whitelist=none").call("resource", "type=host", "name=a").Fails("not in")
	newNode(t, "resource_type_whitelist=host", "resource_type_blacklist=exec").call("resource", "type=host", "name=a").
		Fails("both")
	newNode(t, "resource_type_blacklist=exec").call("resource", "type=Class", "name=a").Fails("not a type")

	n := newNode(t, "resource_type_whitelist=host, File", "resource_name_blacklist.File=/etc/shadow")
	n.write("state/resources.txt", "host[db]\n")
	n.call("resource", "type=Exec", "name=id").Fails("type exec is not in")
	n.call("resource", "type=file", "name=/etc//shadow/").Fails("File[/etc/shadow] is in")
	n.call("resource", "type=file", "name=/tmp/a", "path=/etc/shadow").Invalid("as its name")
	n.call("resource", "type=host", "name=db").Fails("in the node's catalog")
	n.call("resource", "type=host", "name=a", "ip => 1, x=2").Invalid("not the name of a property")

	n.call("resource", "type=host", "name=a'b", "ip=10.0.0.1", `comment=${x}\`).OK("changed=false")
	if got, want := n.read("manifest"), "host { 'a\\'b':\n  comment => '${x}\\\\',\n  ip => '10.0.0.1',\n}\n"; got != want {
		t.Errorf("the manifest is:\n%s\nwant:\n%s", got, want)
	}
}

func TestAValueCannotLeaveItsQuotes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.RuneFrom([]rune(`'\a"$ `))).Draw(t, "text")
		written, err := literal(agents.Text(text))
		var read strings.Builder
		at := 1
		for ; written[at] != '\''; at++ {
			if written[at] == '\\' {
				at++
			}
			read.WriteByte(written[at])
		}
		if err != nil || at != len(written)-1 || read.String() != text {
			t.Fatalf("%q was written as %s", text, written)
		}
	})
	if got, err := literal(json.RawMessage(`["a", 1.5, true, null]`)); got != "['a', 1.5, true, undef]" || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestIsPuppet(t *testing.T) {
	for line, want := range map[string]bool{
		"/opt/puppetlabs/puppet/bin/ruby /opt/puppetlabs/puppet/bin/puppet agent --no-daemonize": true,
		"puppet agent: applying configuration":                                                   true,
		`ruby.exe "C:\Program Files\Puppet Labs\Puppet\puppet\bin\puppet" agent --onetime`:       true,
		"vi /etc/puppet":   false,
		"ssh-agent puppet": false,
		"":                 false,
	} {
		if isPuppet(line) != want {
			t.Errorf("isPuppet(%q) is not %v", line, want)
		}
	}
}
