package export

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/muster/client"
	"example.org/muster/facts"
)

// The groups that hold the connected nodes and the others. Ansible ignores a host that is in no group.
const (
	upGroup   = "muster_up"
	downGroup = "muster_down"
)

// maxGroupName is the length at which a group's name is cut.
const maxGroupName = 128

// An AnsibleInventory encodes as the JSON that an inventory script prints for --list.
type AnsibleInventory struct {
	// Groups holds the hosts of each group, by the group's name.
	Groups map[string][]string
	// Warnings describes the groups that did not get their usual names.
	Warnings []string

	hostVars map[string]hostVars
}

// hostVars are a host's variables. Facts stay below one name, so that a node cannot set
// ansible_host or any other variable that Ansible acts on.
type hostVars struct {
	Facts     json.RawMessage `json:"muster_facts"`
	Classes   []unsafeText    `json:"muster_classes"`
	Connected bool            `json:"muster_connected"`
	Problem   unsafeText      `json:"muster_problem,omitzero"`
}

// unsafeText is how a script marks text that Ansible must not evaluate as a template. Since
// ansible-core 2.19 the mark can hold only text, so each string needs its own.
type unsafeText struct {
	Text string `json:"__ansible_unsafe"`
}

// Ansible returns an inventory of the nodes. It has the groups muster_up and muster_down, class_NAME
// for each class, and FACT_VALUE for each value of the facts at the given paths.
func Ansible(nodes []client.InventoryNode, paths []string) *AnsibleInventory {
	inventory := &AnsibleInventory{
		Groups:   map[string][]string{upGroup: {}, downGroup: {}},
		hostVars: make(map[string]hostVars, len(nodes)),
	}
	members := map[groupKey][]string{}
	for _, n := range nodes {
		state := downGroup
		if n.Connected {
			state = upGroup
		}
		inventory.Groups[state] = append(inventory.Groups[state], n.Identity)
		inventory.hostVars[n.Identity] = varsOf(n, paths)
		for _, key := range groupsOf(n, paths) {
			// A node may list a class or an item twice.
			if hosts := members[key]; len(hosts) == 0 || hosts[len(hosts)-1] != n.Identity {
				members[key] = append(hosts, n.Identity)
			}
		}
	}
	inventory.addGroups(members)
	return inventory
}

// MarshalJSON writes the groups, and the hosts' variables under _meta.
func (a *AnsibleInventory) MarshalJSON() ([]byte, error) {
	type entry struct {
		Hosts    []string            `json:"hosts,omitzero"`
		HostVars map[string]hostVars `json:"hostvars,omitzero"`
	}
	document := map[string]entry{"_meta": {HostVars: a.hostVars}}
	for name, hosts := range a.Groups {
		document[name] = entry{Hosts: hosts}
	}
	return json.Marshal(document)
}

// A groupKey is what a group's hosts have in common: a fact's value, or a class if fact is empty.
type groupKey struct{ fact, value string }

func (k groupKey) String() string {
	if k.fact == "" {
		return fmt.Sprintf("the class %.80q", k.value)
	}
	return fmt.Sprintf("%s=%.80q", k.fact, k.value)
}

func (k groupKey) usualName() string {
	prefix := k.fact
	if prefix == "" {
		prefix = "class"
	}
	name := identifier(prefix + "_" + k.value)
	return name[:min(len(name), maxGroupName)]
}

// groupsOf returns a key for each of a node's classes, and for each scalar that a fact is or lists.
func groupsOf(n client.InventoryNode, paths []string) (keys []groupKey) {
	for _, class := range n.Classes {
		keys = append(keys, groupKey{value: class})
	}
	for _, path := range paths {
		items, _ := n.Facts.Lookup(path)
		if items.Kind() != facts.List {
			items = facts.NewList(items)
		}
		for _, item := range items.All() {
			if kind := item.Kind(); kind == facts.Text || kind == facts.Number || kind == facts.Bool {
				keys = append(keys, groupKey{path, item.String()})
			}
		}
	}
	return keys
}

// addGroups names the groups. If two would share a name, neither gets it, so that a play for that
// name runs nowhere and not on the wrong hosts.
func (a *AnsibleInventory) addGroups(members map[groupKey][]string) {
	isTaken := func(name string) bool {
		_, isGroup := a.Groups[name]
		_, isHost := a.hostVars[name]
		return isGroup || isHost
	}
	claims := map[string][]groupKey{}
	for key := range members {
		claims[key.usualName()] = append(claims[key.usualName()], key)
	}
	var contested []groupKey
	for _, name := range slices.Sorted(maps.Keys(claims)) {
		keys := claims[name]
		if len(keys) == 1 && !isTaken(name) {
			a.Groups[name] = members[keys[0]]
			continue
		}
		slices.SortFunc(keys, func(x, y groupKey) int { return strings.Compare(x.fact+"\x00"+x.value, y.fact+"\x00"+y.value) })
		contested = append(contested, keys...)
	}
	for _, key := range contested {
		digest := sha256.Sum256([]byte(key.fact + "\x00" + key.value))
		name := fmt.Sprintf("%s_%x", key.usualName(), digest[:4])
		for isTaken(name) {
			name += "_"
		}
		a.Groups[name] = members[key]
		a.Warnings = append(a.Warnings,
			fmt.Sprintf("the group of %s is named %s, because %s would be ambiguous", key, name, key.usualName()))
	}
}

func varsOf(n client.InventoryNode, paths []string) hostVars {
	vars := hostVars{Classes: []unsafeText{}, Connected: n.Connected, Problem: unsafeText{n.Problem}}
	for _, class := range n.Classes {
		vars.Classes = append(vars.Classes, unsafeText{class})
	}
	var chosen facts.Value
	encoded, _ := n.Facts.Pick(paths).MarshalJSON() // A Set always encodes.
	if err := chosen.UnmarshalJSON(encoded); err != nil {
		vars.Facts, vars.Problem = json.RawMessage("{}"), unsafeText{"its facts cannot be read: " + err.Error()}
		return vars
	}
	vars.Facts = appendMarked(nil, chosen)
	return vars
}

// appendMarked appends a value as JSON in which every text is marked as unsafe. A value that cannot
// be passed safely as it is becomes text.
func appendMarked(b []byte, value facts.Value) []byte {
	// Python refuses to read a whole number of thousands of digits, which would fail the whole inventory.
	const longestNumber = 100
	kind := value.Kind()
	switch {
	case kind == facts.Text, kind == facts.Number && len(value.String()) > longestNumber, hasActiveKey(value):
		marked, _ := json.Marshal(unsafeText{value.String()}) // A string always encodes.
		return append(b, marked...)
	case value.Len() == 0:
		plain, _ := value.MarshalJSON() // A Value always encodes.
		return append(b, plain...)
	}
	separator, end := byte('['), byte(']')
	if kind == facts.Map {
		separator, end = '{', '}'
	}
	for key, item := range value.All() {
		b = append(b, separator)
		separator = ','
		if kind == facts.Map {
			quoted, _ := json.Marshal(key) // A string always encodes.
			b = append(append(b, quoted...), ':')
		}
		b = appendMarked(b, item)
	}
	return append(b, end)
}

// hasActiveKey reports whether a map has a key that Ansible could act on, because keys cannot be
// marked as unsafe. Its decoder interprets keys such as __ansible_vault, and a key with a brace
// or a #jinja2 header becomes a template once a play uses it as a value.
func hasActiveKey(value facts.Value) bool {
	for key := range value.All() {
		if strings.HasPrefix(key, "__ansible") || strings.Contains(key, "{") || strings.HasPrefix(key, "#jinja2") {
			return true
		}
	}
	return false
}
