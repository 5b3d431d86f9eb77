package policies_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/facts"
	"example.org/muster/filter"
	"example.org/muster/policies"
)

func TestAMissingValueCountsAgainstTheCaller(t *testing.T) {
	set, err := facts.Parse([]byte("{role: web, app: unknown, kernel: 5.15.0-107-generic}"))
	if err != nil {
		t.Fatal(err)
	}
	absentFile := func(call filter.Call) (facts.Value, bool, error) {
		return facts.NewInt(0), call.Field == "present", nil
	}
	node := &filter.Node{Facts: set, Data: absentFile}
	const inDoubt = "is missing on this node"
	for _, c := range []struct {
		verb, condition string
		allowed         bool
		reason          string
	}{
		{"allow", "fstat('/x').mtime_age<600", false, ""},
		{"allow", "fstat('/x').uid!=0", false, ""},
		{"allow", "not fstat('/x').mtime_age>600", false, ""},
		{"allow", "not environment!=staging", false, ""},
		{"allow", "not app<2.0", false, ""},
		{"allow", "kernel<5.4", false, ""},
		{"allow", "not maintenance=true", true, ""},
		{"allow", "role=web or not environment!=staging", true, ""},
		{"deny", "environment!=staging", false, inDoubt},
		{"deny", "fstat('/x').mtime_age>600", false, inDoubt},
		{"deny", "app<2.0", false, inDoubt},
		{"deny", "not environment=staging", false, ""},
		{"deny", "environment=production", true, ""},
		{"deny", "role=db and environment!=staging", true, ""},
		{"deny", "fstat('/x').present=1 and fstat('/x').mtime_age<600", true, ""},
	} {
		otherwise := map[string]string{"allow": "deny", "deny": "allow"}[c.verb]
		dir := t.TempDir()
		text := "policy default " + otherwise + "\n" + c.verb + "\t*\t*\t" + c.condition + "\n"
		if err := os.WriteFile(filepath.Join(dir, "shell.policy"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		request := policies.Request{Caller: "cert=alice", Agent: "shell", Action: "run", Node: node}
		d := policies.Open(policies.Options{Dir: dir}).Decide(request)
		if d.Allowed != c.allowed || d.Doubt || strings.Contains(d.Reason, inDoubt) != (c.reason != "") {
			t.Errorf("%s %s: %+v", c.verb, c.condition, d)
		}
	}
}
