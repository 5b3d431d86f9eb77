//go:build linux && integration

package inventory_test

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

// awkwardFacts would redirect a connection, run a template or break a parser if they were passed on
// as they are.
var awkwardFacts = `ansible_host: elsewhere.invalid
ansible_python_interpreter: /bin/false
__address__: elsewhere.invalid:1
job: other
motd: "{{ 6 * 7 }}, \"é\"\n{% raw %}"
nested: {list: ["{{ 6 * 7 }}", 1, true], vault: {__ansible_vault: x}, keys: {"{{ 6 * 7 }}": 1}}
zone: eu-west
huge: 1` + strings.Repeat("0", 5000)

const chosenFacts = "role,ansible_host,ansible_python_interpreter,__address__,job,motd,nested,zone,huge,os.release.full"

func startAwkwardFleet(f *fleettest.Fleet, start func()) {
	f.Append(f.NodeFile(node1, "facts.yaml"), awkwardFacts)
	f.Append(f.NodeFile(node1, "classes.txt"), "{{6*7}}")
	f.Append(f.NodeFile(node2, "facts.yaml"), "zone: eu.west")
	start()
	f.Nodes[node3].Stop()
	f.AwaitOnline(node1, node2)
}

func TestAnsibleReadsTheInventory(t *testing.T) {
	onOneBrokerAndOnThree(t, "3", func(t *testing.T, f *fleettest.Fleet, start func()) {
		startAwkwardFleet(f, start)
		dir := t.TempDir()
		script := filepath.Join(dir, "muster.sh")
		write(t, script, fmt.Sprintf("#!/bin/sh\nexec %s/mco nodes --config %s --facts %s --format ansible\n",
			f.Bin, f.UserConfig("carol"), chosenFacts), 0o755)
		ansible := func(program string, args ...string) fleettest.Result {
			cmd := exec.Command(program, append([]string{"-i", script}, args...)...)
			cmd.Dir = dir
			cmd.Env = append(os.Environ(), "HOME="+dir, "LC_ALL=C.UTF-8", "ANSIBLE_INVENTORY_UNPARSED_FAILED=true")
			r := fleettest.Start(t, cmd).Wait().Expect(0)
			if strings.Contains(r.Stderr, "WARNING") {
				t.Errorf("Ansible warned: %v", r)
			}
			return r
		}

		listed := decode[map[string]struct {
			Hosts    []string
			HostVars map[string]map[string]any
		}](t, ansible("ansible-inventory", "--list").Stdout)
		var zones []string
		for name, group := range listed {
			if strings.HasPrefix(name, "zone_eu_west_") {
				zones = append(zones, strings.Join(group.Hosts, "+"))
			}
		}
		slices.Sort(zones)
		if !slices.Equal(zones, []string{node1, node2}) {
			t.Errorf("the zones eu-west and eu.west have %q", zones)
		}
		for name, want := range map[string][]string{
			"role_web": {node1, node3}, "class_role__db": {node2}, "os_release_full_12_7": {node1},
			"muster_up": {node1, node2}, "muster_down": {node3}, "zone_eu_west": nil,
		} {
			if got := listed[name].Hosts; !slices.Equal(got, want) {
				t.Errorf("the group %s has %q, want %q", name, got, want)
			}
		}
		vars := slices.Sorted(maps.Keys(listed["_meta"].HostVars[node1]))
		if !slices.Equal(vars, []string{"muster_classes", "muster_connected", "muster_facts"}) {
			t.Errorf("the host's variables are %q", vars)
		}

		// The debug module runs in Ansible itself, so no connection is made.
		write(t, filepath.Join(dir, "play.yaml"), `
- hosts: node1.lab
  connection: local
  gather_facts: false
  tasks:
    - debug: {msg: "motd is {{ muster_facts.motd }}"}
    - debug: {msg: "item is {{ muster_facts.nested.list[0] }} {{ muster_facts.nested.list[1] + 1 }}"}
    - debug: {msg: "classes are {{ muster_classes | join(' ') }}"}
    - debug: {msg: "host is {{ ansible_host }}"}
    - debug: {var: muster_facts.nested}
`, 0o644)
		r := ansible("ansible-playbook", "play.yaml").
			Expect(0, "motd is {{ 6 * 7 }}", "item is {{ 6 * 7 }} 2", " {{6*7}}", "host is node1.lab", "__ansible_vault")
		if strings.Contains(r.Stdout, "42") {
			t.Errorf("a node's text was evaluated: %v", r)
		}
	})
}

func TestPromtoolReadsTheTargets(t *testing.T) {
	onOneBrokerAndOnThree(t, "3", func(t *testing.T, f *fleettest.Fleet, start func()) {
		startAwkwardFleet(f, start)
		dir := t.TempDir()
		targets := f.MCO("nodes", "--facts", chosenFacts, "--format", "prometheus", "--port", "9182").Expect(0)
		write(t, filepath.Join(dir, "targets.json"), targets.Stdout, 0o644)
		config := filepath.Join(dir, "prometheus.yml")
		write(t, config, "scrape_configs: [{job_name: fleet, file_sd_configs: [{files: [targets.json]}]}]\n", 0o644)
		fleettest.Start(t, exec.Command("promtool", "check", "config", config)).Wait().Expect(0, "SUCCESS")

		// Discovery only reads the file, and scrapes nothing.
		discover := exec.Command("promtool", "check", "service-discovery", "--timeout", "7s", config, "fleet")
		found := decode[[]struct{ Labels map[string]string }](t, fleettest.Start(t, discover).Wait().Expect(0).Stdout)
		got := map[string][]string{}
		for _, target := range found {
			l := target.Labels
			got[l["__address__"]] = []string{l["job"], l["role"], l["os_release_full"], l["fact_job"], l["motd"]}
		}
		want := map[string][]string{
			node1 + ":9182": {"fleet", "web", "12.7", "other", "{{ 6 * 7 }}, \"é\"\n{% raw %}"},
			node2 + ":9182": {"fleet", "db", "24.04", "", ""},
			node3 + ":9182": {"fleet", "web", "9.4", "", ""},
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
