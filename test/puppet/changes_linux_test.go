//go:build puppet

package puppet

import (
	"fmt"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

// writeAgent writes an external agent, whose action "show" succeeds, to a libdir.
func (h *host) writeAgent(libdir, name string) {
	h.t.Helper()
	program := libdir + "/mcollective/agent/" + name
	h.WriteFile(program, `#!/bin/sh
echo '{"activate": true, "statuscode": 0, "statusmsg": "OK", "data": {}}' >"$CHORIA_EXTERNAL_REPLY"
`)
	h.WriteFile(program+".json", fmt.Sprintf(`{
  "metadata": {"name": %q, "version": "1.0.0", "timeout": 60, "provider": "external"},
  "actions": [{"action": "show", "description": "Shows nothing", "read_only": true, "input": {}, "output": {}}]
}`, name))
}

// pskSite has a broker with TLS and logins, a node with a plugin and policies, and an operator.
const pskSite = `
$node_password = Sensitive('` + secretMark + `-of-the-node')
$alice_password = Sensitive('` + secretMark + `-of-alice')
class { 'muster::broker':
  manage_packages => false,
  tls_cert        => '/keys/` + hostname + `.pem',
  tls_key         => '/keys/` + hostname + `.key',
  logins          => {
    '` + hostname + `' => { 'kind' => 'node', 'password' => $node_password },
    'alice' => { 'kind' => 'caller', 'password' => $alice_password },
  },
}
class { 'muster': ` + plain + `
  client              => true,
  psk                 => ` + psk + `,
  middleware_ssl_ca   => 'puppet:///modules/site/ca.pem',
  middleware_user     => '` + hostname + `',
  middleware_password => $node_password,
  common_config       => { 'plugin.psk.callertype' => 'user', 'ttl' => 10 },
  policy_groups       => { 'ops' => ['user=alice', 'user=bob'] },
  site_policies       => [{ 'action' => 'allow', 'callers' => 'user=root', 'actions' => '*', 'facts' => '*' }],
  rpcutil_policies    => [{ 'action' => 'allow', 'callers' => 'ops', 'actions' => '*', 'facts' => '*', 'classes' => '*' }],
  policies            => {
    'secrets' => [],
    'backup'  => [
      { 'action' => 'allow', 'callers' => 'ops', 'actions' => 'show', 'facts' => '*' },
      { 'action' => 'deny', 'callers' => 'user=eve', 'actions' => '*', 'facts' => '*' },
    ],
  },
}
muster::user { 'alice': middleware_password => $alice_password }
muster::actionpolicy::rule {
  default: agent => 'backup';
  'a': callerid => 'user=a', order => '010';
  'b': callerid => 'user=b', order => 10, action => 'deny', fact_filter => 'role=db', classes => 'live';
  'c': callerid => 'user=c', order => 9, action => 'allow with reason';
  'd': callerid => 'user=d', order => 200;
}
muster::common::setting { 'ttl': value => 20 }
muster::client::setting { 'ttl': value => 30 }
muster::user::setting { 'ttl': username => 'alice', setting => 'ttl', value => 40 }
muster::common::setting { 'a high order': setting => 'max_ttl', value => '20m', order => '100' }
muster::server::setting { 'max_ttl': value => '10m', order => '99' }
muster::user::setting { 'TTL': username => 'alice', setting => 'TTL', value => 50, order => 80 }
muster::server::setting { 'soft_shutdown': value => Deferred('sprintf', ['%s', 'false']) }
`

const backupPlugin = `
muster::plugin { 'backup': source => 'puppet:///modules/site/backup', config => { 'volume' => 'data' } }
`

func newPSKHost(t *testing.T) *host {
	h := newHost(t)
	h.makeCertificates()
	h.writeAgent("/modules/site/files/backup", "backup")
	h.Run("cp", "/keys/ca.pem", "/modules/site/files").Expect(0)
	return h
}

func TestASharedKeyWithPluginsPoliciesAndChanges(t *testing.T) {
	t.Parallel()
	h := newPSKHost(t)
	h.WriteFile("/etc/muster/policies/shell.policy", "policy default allow\n")
	h.WriteFile("/etc/muster/plugin.d/own.cfg", "kept = true\n")
	h.converge(pskSite+backupPlugin).Expect(changed, "remove policies/shell.policy")
	h.awaitCall("alice", "ping")
	h.awaitCall("alice", "rpc", "backup", "show", "--json")
	h.mco("alice", "shell", "run", "true", "--all").Expect(2, "denied")
	h.apply(pskSite + backupPlugin).Expect(unchanged)

	h.expectLines("/etc/muster/policies/backup.policy", "policy default deny\n"+
		"allow with reason\tuser=c\t*\t*\t*\n"+
		"deny\tuser=b\t*\trole=db\tlive\n"+
		"allow\tuser=a\t*\t*\t*\n"+
		"allow\tops\tshow\t*\t*\n"+
		"deny\tuser=eve\t*\t*\t*\n"+
		"allow\tuser=d\t*\t*\t*\n"+
		"allow\tuser=root\t*\t*\t*")
	if text := h.ReadFile("/etc/muster/policies/secrets.policy"); strings.Contains(text, "allow") {
		t.Errorf("the site's rules for actions give out secrets:\n%s", text)
	}
	h.expectLines("/etc/muster/server.cfg", "ttl = 20", "max_ttl = 20m", "soft_shutdown = false", "bundle.enabled = false")
	h.expectLines("/etc/muster/client.cfg", "ttl = 30")
	h.expectLines("/home/alice/.muster/client.cfg", "ttl = 40\nTTL = 50")
	h.expectLines("/etc/muster/plugin.d/backup.cfg", "volume = data")
	h.Shell("runuser -u alice -- grep -rl " + secretMark + " /etc/muster 2>/dev/null | wc -l | grep -x 0").Expect(0)

	// A reload is enough for the node, and a policy needs not even that. The broker must restart.
	site := pskSite + `
muster::server::setting { 'loglevel': value => 'debug' }
muster::broker::setting { 'broker.forget_after': value => '7d' }
`
	h.converge(site).Expect(changed, "write server.cfg (libdir, loglevel)", "remove plugin.d/backup.cfg")
	h.expectActions("stop muster-broker", "start muster-broker", "reload mcod")
	if h.Exists("/usr/local/lib/muster/backup") || !h.Exists("/etc/muster/plugin.d/own.cfg") {
		t.Error("the removed plugin remains, or a file that Puppet did not write is gone")
	}
	fleettest.Eventually(t, "the node has reloaded", func() bool {
		return strings.Contains(h.ReadFile("/run/units/mcod.log"), "reloaded the configuration")
	})
	site += `
muster::actionpolicy { 'shell': }
muster::actionpolicy::rule { 'shell': agent => 'shell', callerid => 'ops' }
muster::broker::setting { 'loglevel': value => 'debug' }
`
	h.converge(site)
	h.expectActions("reload muster-broker")
	h.awaitCall("alice", "shell", "run", "true", "--all", "--json")

	// A restart that one run does not reach is made by the next.
	site += "muster::common::setting { 'collectives': value => ['mcollective', 'eu'] }\n"
	h.apply(site + "exec { '/bin/false': require => Muster_config['server'], before => Exec['restart mcod'] }").
		Expect(changed + failed)
	h.expectActions()
	h.converge(site)
	h.expectActions("stop mcod", "start mcod")
	h.awaitCall("alice", "ping", "-T", "eu")
}

func TestBadFilesDoNotReplaceGoodOnes(t *testing.T) {
	t.Parallel()
	h := newPSKHost(t)
	h.converge(pskSite + backupPlugin)
	const snapshot = "find /etc/muster /home/alice/.muster -type f | sort | xargs sha256sum; " +
		"find /etc /home/alice -name '.muster*'"
	before := h.Shell(snapshot).Expect(0).Stdout

	// Each of these accounts has a configuration of its own, so one run tries them all.
	h.Shell(`for name in lines tie comment admin legacy linked reader piped; do useradd --create-home $name; done
runuser -u admin -- sh -c 'mkdir ~/.muster; echo "plugin.x509.caller_ca_key = ca.key" >~/.muster/client.cfg'
echo 'securityprovider = ssl' >/home/legacy/.mcollective
runuser -u reader -- ln -s /keys/ca.key /home/reader/key
runuser -u piped -- mkfifo /home/piped/key
mkdir /only-root; runuser -u linked -- ln -s /only-root /home/linked/.muster`).Expect(0)
	h.apply(pskSite+backupPlugin+`
muster::actionpolicy::rule { 'broken': agent => 'backup', fact_filter => '(role=db and' }
muster::server::setting { 'loglevel': value => 'debug' }
muster::broker::setting { 'broker.port': value => Sensitive('`+secretMark+`"`+strings.Repeat("x", 90)+`') }
muster::user { ['lines', 'tie', 'comment', 'admin', 'legacy', 'linked']: }
muster::user { 'reader': private_key => '/home/reader/key' }
muster::user { 'piped': private_key => '/home/piped/key' }
muster::user::setting {
  'invalid': username => 'alice', setting => 'default_batch_sleep_time', value => 'long';
  'lines':   username => 'lines', setting => 'plugin.psk', value => Sensitive("`+secretMark+`\ncolor = false");
  'one':     username => 'tie', setting => 'ttl', value => 1;
  'two':     username => 'tie', setting => 'ttl', value => 2;
  'comment': username => 'comment', setting => 'plugin.x509.cache', value => '/tmp/a #b';
}`).Expect(failed,
		"/etc/muster/policies/backup.policy:6",
		"broker.port: [redacted]",
		`default_batch_sleep_time: "long"`,
		"muster::user::setting lines: the value of plugin.psk has a line break",
		"muster::user::setting one and muster::user::setting two give ttl different values",
		"the value of plugin.x509.cache has a # that would start a comment",
		"Puppet did not write /home/admin/.muster/client.cfg",
		"/home/legacy/.mcollective would override securityprovider",
		"Muster_config[user linked]/files: change from",
		"Muster_config[user reader]: Could not evaluate: Permission denied",
		"/home/piped/key is not a regular file",
	)
	h.Shell("rmdir /only-root").Expect(0)

	h.apply(pskSite+backupPlugin+"muster::server::setting { 'bundle.enabled': value => true, order => 999 }").
		Expect(failed, "may not set bundle.enabled; use the parameter policy_owner")
	h.expectActions()
	after := h.Shell(snapshot).Expect(0).Stdout
	if after != before {
		t.Errorf("the files changed from\n%s\nto\n%s", before, after)
	}
	h.awaitCall("alice", "rpc", "backup", "show", "--json")
}
