package config

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAnAgentReadsWhatItsNodeLoaded(t *testing.T) {
	dir := t.TempDir()
	node, err := Of(Node, dir, map[string]string{
		"plugin.nrpe.conf_path":                      "a" + string(filepath.ListSeparator) + "b",
		"plugin.puppet.splay":                        "no",
		"plugin.puppet.resource_name_blacklist.File": "/etc/motd, /etc/hosts",
	})
	if err != nil {
		t.Fatal(err)
	}
	forAgent := func(agent string) *Config {
		cfg, err := ForAgent(agent, node.AgentSettings(agent))
		if err != nil {
			t.Fatal(err)
		}
		return cfg
	}
	dirs := NRPEConfPath.Get(forAgent("nrpe"))
	if !slices.Equal(dirs, []string{filepath.Join(dir, "a"), filepath.Join(dir, "b")}) {
		t.Errorf("conf_path is %q", dirs)
	}
	puppet := forAgent("puppet")
	if PuppetSplay.Get(puppet) || PuppetSplayLimit.Get(puppet) != 30 {
		t.Errorf("got %v", puppet.Settings())
	}
	names := PuppetNameBlacklist("file").GetAnyCase(puppet)
	if !slices.Equal(names, []string{"/etc/motd", "/etc/hosts"}) {
		t.Errorf("the blacklist is %q", names)
	}
}

func TestForAgentFillsDefaultsAndChecksValues(t *testing.T) {
	for _, settings := range []map[string]string{nil, {"settle": ""}, {"unknown": "x"}} {
		cfg, err := ForAgent("service", settings)
		if err != nil || ServiceSettle.Get(cfg) != time.Second {
			t.Errorf("%v: the default was not used: %v", settings, err)
		}
	}
	_, err := ForAgent("service", map[string]string{"settle": "soon"})
	if err == nil || !strings.HasPrefix(err.Error(), "plugin.service.settle must be") {
		t.Errorf("got %v", err)
	}
}
