package firewall

import (
	"encoding/json"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"example.org/muster/internal/testkit/agenttest"
)

func parse(t *testing.T, inputs string) ([]rule, error) {
	t.Helper()
	in := ruleInputs{Direction: inbound, Verdict: drop}
	if err := json.Unmarshal([]byte("{"+inputs+"}"), &in); err != nil {
		t.Fatal(err)
	}
	return in.rules()
}

func words(rules []rule) (all []string) {
	for _, r := range rules {
		all = append(all, r.String())
	}
	return all
}

func TestInputs(t *testing.T) {
	for inputs, want := range map[string]string{
		``:                                    "drop in any from anywhere",
		`"port":22`:                           "drop in tcp 22 from anywhere",
		`"port_range":" 22 - 22"`:             "drop in tcp 22 from anywhere",
		`"port_range":"0-65535"`:              "drop in tcp from anywhere",
		`"port_range":"5-9","protocol":"udp"`: "drop in udp 5-9 from anywhere",
		`"hosts":"10.0.0.1, FD00::1 fd00::/8"`: "drop in any from 10.0.0.1/32; drop in any from fd00::1/128; " +
			"drop in any from fd00::/8",
		`"hosts":"::ffff:10.0.0.1"`:             "drop in any from 10.0.0.1/32",
		`"hosts":"0.0.0.0/0","direction":"out"`: "drop out any to 0.0.0.0/0",
	} {
		if rules, err := parse(t, inputs); err != nil || strings.Join(words(rules), "; ") != want {
			t.Errorf("%s gives %v, %v; want %s", inputs, words(rules), err, want)
		}
	}
	for inputs, want := range map[string]string{
		`"port":0`:                                    "from 1 to 65535",
		`"port":-1`:                                   "from 1 to 65535",
		`"port":65536`:                                "from 1 to 65535",
		`"port_range":"9-5"`:                          "a range such as",
		`"port_range":""`:                             "is empty",
		`"port":1,"port_range":"1-2"`:                 "not both",
		`"port":1,"protocol":"icmp"`:                  "only tcp and udp",
		`"hosts":" , "`:                               "is empty",
		`"hosts":"10.0.0.1/8"`:                        "write 10.0.0.0/8 for the network",
		`"hosts":"db1.example.com"`:                   "not looked up",
		`"hosts":"fe80::1%eth0"`:                      "not an address",
		`"comment":"a\" accept \""`:                   "double quote",
		`"comment":"a\nb"`:                            "control character",
		`"comment":"` + strings.Repeat("é", 65) + `"`: "128 bytes",
	} {
		if _, err := parse(t, inputs); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives the error %v, want %q", inputs, err, want)
		}
	}
}

func TestPrecedence(t *testing.T) {
	var want []rule
	set := ruleset{}
	for _, inputs := range []string{
		`"hosts":"10.0.0.1"`,
		`"hosts":"10.0.0.1","port":22,"verdict":"allow"`,
		`"hosts":"10.0.0.0/8","verdict":"allow"`,
		`"port":22`,
		`"port_range":"20-29"`,
		`"port_range":"15-24","verdict":"allow"`,
		`"protocol":"tcp","verdict":"allow"`,
		``,
	} {
		rules, err := parse(t, inputs)
		if err != nil {
			t.Fatal(err)
		}
		want = append(want, rules...)
		set.add(rules[0], false)
	}
	if diff := cmp.Diff(words(want), words(set.sorted())); diff != "" {
		t.Error(diff)
	}
}

func anyRule() *rapid.Generator[rule] {
	return rapid.Custom(func(t *rapid.T) rule {
		r := rule{Verdict: rapid.SampledFrom([]string{allow, drop}).
			Draw(t, "verdict"), Comment: rapid.SampledFrom([]string{"", "é <b>"}).Draw(t, "comment")}
		r.Direction = rapid.SampledFrom([]string{inbound, outbound}).Draw(t, "direction")
		r.Protocol = rapid.SampledFrom([]string{tcp, udp, icmp, anyProtocol}).Draw(t, "protocol")
		if r.Protocol == tcp || r.Protocol == udp {
			r.Ports = rapid.SampledFrom([]ports{{}, {22, 22}, {0, 1023}, {20, 29}, {21, 30}}).Draw(t, "ports")
		}
		r.Host, _ = netip.ParsePrefix(rapid.SampledFrom([]string{
			"", "0.0.0.0/0", "::/0", "10.0.0.0/8", "10.0.0.1/32", "10.0.0.2/32", "fd00::/8", "fd00::1/128",
		}).Draw(t, "host"))
		return r
	})
}

func TestRulesSurviveTheFileInOneOrder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rules.json")
	rapid.Check(t, func(t *rapid.T) {
		set := ruleset{}
		for _, r := range rapid.SliceOf(anyRule()).Draw(t, "rules") {
			set.add(r, false)
		}
		if err := save(path, "muster-a", set); err != nil {
			t.Fatal(err)
		}
		_, loaded, err := load(path)
		if err != nil || !maps.Equal(set, loaded) || !slices.Equal(set.sorted(), loaded.sorted()) {
			t.Fatalf("saved %v, loaded %v, %v", set.sorted(), loaded.sorted(), err)
		}
	})
}

func TestDamagedFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rules.json")
	for content, want := range map[string]string{
		`{"version":2,"rules":"other"}`:                                                  "upgrade mcod",
		`{"version":1,"table":"filter"}`:                                                 "not a file of firewall rules",
		`{"version":1,"table":"muster-a",`:                                               "unexpected end",
		`{"version":1,"table":"muster-a","rules":[{"direction":"in","verdict":"deny"}]}`: "rule 1: verdict",
	} {
		agenttest.Write(t, path, content, 0o600)
		if _, _, err := load(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", content, err, want)
		}
	}
}

func FuzzHosts(f *testing.F) {
	f.Add("10.0.0.0/8, ::ffff:1.2.3.4 fd00::1")
	f.Fuzz(func(t *testing.T, list string) {
		hosts, _ := parseHosts(list)
		for _, host := range hosts {
			if again, err := parseHosts(host.String()); err != nil || again[0] != host || !host.IsValid() {
				t.Errorf("%q gives %v, which reads back as %v, %v", list, host, again, err)
			}
		}
	})
}
