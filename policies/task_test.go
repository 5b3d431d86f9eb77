package policies_test

import (
	"os"
	"path/filepath"
	"testing"

	"example.org/muster/policies"
)

func TestWhichWordsNameATask(t *testing.T) {
	for _, c := range []struct {
		file, word, action string
		allowed            bool
	}{
		{"task", "app", "app::init", true},
		{"task", "app", "app::deploy", false},
		{"task", "app::*", "app::deploy", true},
		{"task", "app::*", "apple::init", false},
		{"task", "list", "list::init", false},
		{"task", "list::*", "list", false},
		{"default", "*", "app::init", false},
		{"default", "*", "list", true},
		{"kill", "task/app::*", "app::deploy", true},
		{"kill", "task/app::init", "app::deploy", false},
	} {
		dir := t.TempDir()
		rule := "allow\t*\t" + c.word + "\t*\n"
		if err := os.WriteFile(filepath.Join(dir, c.file+".policy"), []byte(rule), 0o600); err != nil {
			t.Fatal(err)
		}
		store := policies.Open(policies.Options{Dir: dir, EnableDefault: true, AllowUnconfigured: c.action != "list"})
		decide := store.Decide
		if c.file == "kill" {
			decide = store.DecideKill
		}
		d := decide(policies.Request{Caller: "cert=alice", Agent: "task", Action: c.action})
		if d.Allowed != c.allowed || d.Doubt {
			t.Errorf("%s in %s.policy, for %s: %+v", c.word, c.file, c.action, d)
		}
	}
}
