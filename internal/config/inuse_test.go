package config

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnInvalidValueStopsOnlyAProgramThatUsesIt(t *testing.T) {
	for _, c := range []struct {
		role Role
		// The line is harmless after unused, and stops the program after used.
		line, unused, used string
	}{
		{Node, "rpcauthprovider = ldap", "rpcauthorization = 0", ""},
		{Node, "plugin.actionpolicy.enable_default = maybe", "rpcauthorization = 0", ""},
		{Node, "rpcauditprovider = syslog", "rpcaudit = 0", ""},
		{Node, "plugin.psk.callertype = nobody\nplugin.sshkey.server.learn_public_keys = maybe", "", "securityprovider = sshkey"},
		{Client, "plugin.psk.callertype = nobody", "", "securityprovider = psk"},
		{Client, "plugin.psk.callertype = nobody", "", "connector = redis"},
		{Node, "plugin.x509.callers = cert=a", "securityprovider = psk", ""},
		{Node, "plugin.x509.callers = cert=a", "securityprovider = psk", "securityprovider = psk\nbroker.embedded = 1"},
		{Node, "securityprovider = aes", "connector = redis\nlegacy.securityprovider = psk", "connector = redis"},
		{Node, "plugin.redis.port = x", "", "legacy.connector = redis"},
		{Client, "plugin.activemq.pool.size = 3", "", "connector = activemq"},
		{Client, "plugin.rabbitmq.pool.1.host = a:1", "connector = activemq", "connector = rabbitmq"},
		{Client, "plugin.nats.pool.1.port = 1", "connector = redis", ""},
		{Client, "plugin.nats.pool.2.host = a:1", "plugin.nats.pool.size = 0", ""},
		{Node, "registration = custom", "", "connector = redis"},
		{Node, "logfacility = mine", "", "logger_type = syslog"},
		{Node, "keeplogs = all", "", "logfile = log"},
		{Node, "facts.command.interval = 0", "", "facts.command = facter"},
		{Node, "plugin.service.provider = upstart", "plugin.service.activate_agent = 0", ""},
		{Node, "plugin.package.provider = pacman", "agents = shell", "agents = package"},
		{Node, "broker.port = http", "", "broker.embedded = true"},
		{Node, "plugin.x509.crl =", "connector = redis", "securityprovider = psk"},
		{Node, "securityprovider = psk\nplugin.x509.certname = a b", "", "plugin.sdb.v.auth = cert"},
		{Client, "plugin.sdb.v.timeout = soon", "identity = sdb://vault/name", "identity = sdb://v/name"},
		{Client, "plugin.sdb.v.driver = aws\nplugin.psk = sdb://v/psk", "", "securityprovider = psk"},
		{Broker, "plugin.sdb.v.exact = maybe\nplugin.sdb.w.token = sdb://v/t\nplugin.sdb.v.token = sdb://w/t",
			"plugin.psk = sdb://w/psk", "broker.password = sdb://w/password"},
	} {
		if _, err := loadText(t, c.role, c.line+"\n"+c.unused); err != nil {
			t.Errorf("%q with %q: %v", c.line, c.unused, err)
		}
		if _, err := loadText(t, c.role, c.line+"\n"+c.used); err == nil {
			t.Errorf("%q with %q was accepted", c.line, c.used)
		}
	}
}

func TestTheKeysOfOtherRolesAreIgnoredInSilence(t *testing.T) {
	for role, text := range map[Role]string{
		Client: "factsource = fixed\nloglevel = loud\nbroker.port = http",
		Node:   "color = auto\nttl = soon\ndefault_discovery_method = puppetdb",
		Broker: "collectives = eu\nmain_collective = us\nplugin.nats.pool.size = 3\nconnector = stomp",
	} {
		if warnings := must(t)(loadText(t, role, text)).Warnings(); len(warnings) > 0 {
			t.Errorf("%s: %q", role, warnings)
		}
	}
}

func TestOnlyTheLastValueOfAKeyCounts(t *testing.T) {
	c := must(t)(loadText(t, Client, "ttl = soon\nttl =\nttl = 5"))
	if TTL.Get(c).Seconds() != 5 || len(c.Warnings()) != 2 || !strings.Contains(c.Warnings()[1], "f.cfg:3 overrides it") {
		t.Errorf("ttl is %v, with the warnings %q", TTL.Get(c), c.Warnings())
	}
	if _, err := loadText(t, Client, "ttl = 5\nttl = soon"); err == nil {
		t.Error("an invalid last value was accepted")
	}
}

func TestNoKeyReturnsAnInvalidValue(t *testing.T) {
	const invalid = `a "b`
	for _, k := range declared().exact {
		if k.validate(invalid) == nil {
			continue
		}
		for _, role := range []Role{Node, Client, Broker} {
			c, err := Of(role, "/etc/muster", map[string]string{k.Key.Name(): invalid})
			if err == nil && (c.IsSet(k.Key) || c.Text(k.Key) == invalid) {
				t.Errorf("a %s has %s = %s", role, k.Key.Name(), c.Text(k.Key))
			}
		}
	}
}

func TestOnlyReferencesInUseAreFetchedAndTheirValuesAreValidated(t *testing.T) {
	c := must(t)(loadText(t, Node, "plugin.psk = sdb://p/psk\nplugin.redis.password = sdb://p/redis"))
	err := c.Resolve(func(string, string) (string, error) { return "", errors.New("the store is down") })
	if err != nil || PSK.Get(c) != "" {
		t.Errorf("plugin.psk is %q: %v", PSK.Get(c), err)
	}

	c = must(t)(loadText(t, Node, "identity = sdb://p/name"))
	err = c.Resolve(func(string, string) (string, error) { return "hunter2 *", nil })
	if err == nil || strings.Contains(err.Error()+Identity.Get(c), "hunter2") {
		t.Errorf("the identity is %q: %v", Identity.Get(c), err)
	}
}

func TestANodeUsesEveryProfile(t *testing.T) {
	if _, err := loadText(t, Node, "plugin.sdb.v.timeout = soon"); err == nil {
		t.Error("a profile that any caller can name was accepted with an invalid value")
	}
}

func TestAnExternalAgentUsesTheKeysOfItsName(t *testing.T) {
	const text = "libdir = lib\nagents = shell\nplugin.service.provider = upstart"
	for agent, isUsed := range map[string]bool{"service.rb": true, "service": true, "services.rb": false} {
		dir := tree(t, files{"f.cfg": text, "lib/mcollective/agent/" + agent: ""})
		_, err := Load(Options{Role: Node, File: filepath.Join(dir, "f.cfg"), Getenv: environment()})
		if (err != nil) != isUsed {
			t.Errorf("with %s: %v", agent, err)
		}
	}
}

func TestAUserDirectoryWithNoMainFileHidesNothing(t *testing.T) {
	home := tree(t, files{".muster/notes": "", ".mcollective": "", "etc/common.cfg": "ttl = 5"})
	getenv := func(name string) string { return map[string]string{"HOME": home, "USERPROFILE": home}[name] }
	dirs := []string{UserDir(getenv), filepath.Join(home, "etc")}
	if c := must(t)(Load(Options{Role: Client, Dirs: dirs, Getenv: getenv})); TTL.Get(c).Seconds() != 5 {
		t.Errorf("read only %q", c.Files())
	}
}
