package policies_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/policies"
)

func TestAHalfWrittenPolicyDenies(t *testing.T) {
	dir := t.TempDir()
	file, err := os.Create(filepath.Join(dir, "shell.policy"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if _, err := file.WriteString("policy default allow\n"); err != nil {
		t.Fatal(err)
	}
	store := policies.Open(policies.Options{Dir: dir})
	request := policies.Request{Caller: "cert=alice", Agent: "shell", Action: "run"}
	if d := store.Decide(request); d.Allowed || !strings.Contains(d.Reason, "open for writing") {
		t.Errorf("while it is written: %+v", d)
	}
	file.Close()
	if d := store.Decide(request); !d.Allowed {
		t.Errorf("once it is closed: %+v", d)
	}
}
