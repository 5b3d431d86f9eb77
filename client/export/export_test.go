package export_test

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.org/muster/client"
	"example.org/muster/client/export"
)

func node(t *testing.T, identity, facts string, classes ...string) client.InventoryNode {
	n := client.InventoryNode{Node: client.Node{Identity: identity, Connected: true}, Classes: classes}
	if err := n.Facts.UnmarshalJSON([]byte(facts)); err != nil {
		t.Fatal(err)
	}
	return n
}

func TestEachGroupHasAValidNameOfItsOwn(t *testing.T) {
	long := strings.Repeat("x", 200)
	inventory := export.Ansible([]client.InventoryNode{
		node(t, "a", `{"class":"ntp","muster":"up","9":["é","é",{"k":1}],"v":"`+long+`1"}`, "base", "base"),
		node(t, "v_b", `{"v":["b","`+long+`2"],"muster":null}`, "ntp", "base"),
	}, []string{"class", "muster", "9", "v"})

	var got []string
	for name, hosts := range inventory.Groups {
		name = regexp.MustCompile(`_[0-9a-f]{8}$`).ReplaceAllString(name, "_DIGEST")
		got = append(got, strings.Replace(name, long[:126], "LONG", 1)+"="+strings.Join(hosts, "+"))
	}
	slices.Sort(got)
	const want = "_9__=a class_base=a+v_b class_ntp_DIGEST=a class_ntp_DIGEST=v_b muster_down= muster_up=a+v_b " +
		"muster_up_DIGEST=a v_LONG_DIGEST=a v_LONG_DIGEST=v_b v_b_DIGEST=v_b"
	if strings.Join(got, " ") != want || len(inventory.Warnings) != 6 {
		t.Errorf("got %s, with the warnings %q", got, inventory.Warnings)
	}
}

func TestEveryTextIsMarkedAsUnsafe(t *testing.T) {
	n := node(t, "a", `{"f":{"a":["x",1,null,[]],"b":{"__ansible_unsafe":1},"c":{"{{k}}":2}},"other":1}`, "c")
	n.Problem = "p"
	encoded, err := json.Marshal(export.Ansible([]client.InventoryNode{n}, []string{"f"}))
	want := strings.ReplaceAll(`{"hostvars":{"a":{"muster_facts":{"f":{"a":[{U:"x"},1,null,[]],`+
		`"b":{U:"{\"__ansible_unsafe\":1}"},"c":{U:"{\"{{k}}\":2}"}}},`+
		`"muster_classes":[{U:"c"}],"muster_connected":true,"muster_problem":{U:"p"}}}}`, "U", `"__ansible_unsafe"`)
	if err != nil || !strings.Contains(string(encoded), want) {
		t.Errorf("got %s and %v", encoded, err)
	}
}

func TestFactsSetNoReservedLabel(t *testing.T) {
	n := node(t, "a", `{"__address__":"x","..y":"y","instance":"i","1st":1,"os":{"family":"Debian"},"empty":""}`)
	paths := []string{"__address__", "..y", "instance", "1st", "os.family", "empty", "missing"}
	groups, err := export.Prometheus([]client.InventoryNode{n}, paths, 80)
	want := map[string]string{
		"fact___address__": "x", "fact___y": "y", "fact_instance": "i", "_1st": "1", "os_family": "Debian",
	}
	if err != nil || groups[0].Targets[0] != "a:80" || !maps.Equal(groups[0].Labels, want) {
		t.Errorf("got %v and %v", groups, err)
	}
}
