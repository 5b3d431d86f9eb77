package config

import (
	"strings"
	"sync"
)

// A Role is a program that reads configuration. Roles combine with |.
type Role uint8

// The roles.
const (
	Node Role = 1 << iota
	Client
	Broker

	everyRole = Node | Client | Broker
)

func (r Role) String() string {
	var names []string
	for i, name := range []string{"node", "client", "broker"} {
		if r&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

// A declaration describes one setting, or a family of them. Each is declared once, in
// the keys_*.go file of its area, and the reference page is generated from that.
type declaration struct {
	// Key is the name and the type. A part in capitals stands for any name, as in
	// plugin.sdb.PROFILE.driver, and N for a number from 1. A last part of *
	// stands for the rest of the key. A key without such parts wins over a family.
	Key Key
	// Roles says who uses the key; zero means everyone. The others accept and
	// ignore it, since files are shared.
	Roles Role
	// When, if set, reports whether the other settings bring the key into use. An
	// invalid value of a key that is not in use is dropped with a warning.
	When func(*Config) bool
	// Doc is the key's entry on the reference page, in Markdown.
	Doc string
	// Restart says when a running daemon cannot take on a change of the value.
	Restart restartRule
	// InBundle lets a bundle set the key. Such a key needs no restart, and has no bearing on
	// who the node is, whom it trusts, or whether it authorizes and audits.
	InBundle bool

	// Default is written as in a file. {dir} stands for the configuration
	// directory and {statedir} for that setting.
	Default string
	// Derive, if set, computes the default, and Default only describes it.
	Derive func(*Config) string

	// Choices lists the values of a Choice key, in lower case.
	Choices []string
	// Check, if set, refuses values that the kind alone would accept. It is given
	// each item of a list, and what a reference to a secret resolves to. For a text
	// key, its error must not quote the value.
	Check func(value string) error

	// Secret keeps the value out of all output.
	Secret bool
	// Accumulates makes a repeated List or Paths key add to the earlier value.
	Accumulates bool
	// Env names an environment variable that overrides the files. In a pool's
	// key it applies to every member, and {N} stands for the member's number.
	Env string

	// Retired makes setting the key a warning. It says what replaces the key.
	Retired string
	// Unless, if set, reports whether a retired key still has an effect in this
	// configuration.
	Unless func(*Config) bool
}

func (k *declaration) usedBy(r Role) bool { return k.Roles == 0 || k.Roles&r != 0 }

// An area is a section of the reference page.
type area struct {
	title string
	keys  []declaration
}

func areas() []area {
	return []area{
		{"General", generalKeys()},
		{"Connecting", connectionKeys()},
		{"The mco command", clientKeys()},
		{"Running requests", nodeKeys()},
		{"Logging", loggingKeys()},
		{"Security", securityKeys()},
		{"Broker", brokerKeys()},
		{"Facts and classes", inBundles(factsKeys())},
		{"Standard agents", inBundles(usedByTheirAgents(agentKeys()))},
		{"Secrets and layered data", secretsKeys()},
		{"Monitoring", monitoringKeys()},
		{"MCollective's middleware and keys", legacyKeys()},
	}
}

// A table indexes the declared keys. It never changes once built.
type table struct {
	all      []*declaration
	exact    map[string]*declaration
	families []family
}

type family struct {
	parts []string
	key   *declaration
}

var declared = sync.OnceValue(func() *table {
	t := &table{exact: map[string]*declaration{}}
	for _, a := range areas() {
		for i := range a.keys {
			k := &a.keys[i]
			t.all = append(t.all, k)
			if k.isFamily() {
				t.families = append(t.families, family{strings.Split(k.Key.Name(), "."), k})
			} else {
				t.exact[k.Key.Name()] = k
			}
		}
	}
	return t
})

func (k *declaration) isFamily() bool {
	return k.Key.Name() != strings.ToLower(k.Key.Name()) || strings.HasSuffix(k.Key.Name(), "*")
}

// find returns the declaration of name, or nil, and the name's usual spelling:
// letter case matters only in the parts that users choose.
func (t *table) find(name string) (*declaration, string) {
	if k, ok := t.exact[strings.ToLower(name)]; ok {
		return k, k.Key.Name()
	}
	parts := strings.Split(name, ".")
	for _, f := range t.families {
		if f.matches(parts) {
			return f.key, f.spell(parts)
		}
	}
	return nil, name
}

func (f family) matches(parts []string) bool {
	if len(parts) < len(f.parts) || len(parts) > len(f.parts) && f.parts[len(f.parts)-1] != "*" {
		return false
	}
	for i, want := range f.parts {
		switch {
		case want == "N":
			if !isOrdinal(parts[i]) {
				return false
			}
		case !isPlaceholder(want) && !strings.EqualFold(want, parts[i]):
			return false
		}
	}
	return true
}

// spell fills the family's placeholders from parts, which need not match it.
func (f family) spell(parts []string) string {
	spelled := make([]string, len(f.parts))
	for i, want := range f.parts {
		switch {
		case i >= len(parts) || !isPlaceholder(want):
			spelled[i] = want
		case want == "*":
			spelled[i] = strings.Join(parts[i:], ".")
		case want == "N" && !isOrdinal(parts[i]):
			spelled[i] = "1"
		default:
			spelled[i] = parts[i]
		}
	}
	return strings.Join(spelled, ".")
}

// near returns the known keys, as candidates for a spelling suggestion. The
// placeholders of families are filled in from name.
func (t *table) near(name string) []string {
	parts := strings.Split(name, ".")
	names := make([]string, 0, len(t.all))
	for _, k := range t.exact {
		if k.Retired == "" {
			names = append(names, k.Key.Name())
		}
	}
	for _, f := range t.families {
		if f.key.Retired == "" {
			names = append(names, f.spell(parts))
		}
	}
	return names
}

func isPlaceholder(part string) bool { return part == "*" || part[0] >= 'A' && part[0] <= 'Z' }

func isOrdinal(s string) bool {
	return s != "" && len(s) <= 4 && s[0] != '0' && strings.Trim(s, "0123456789") == ""
}
