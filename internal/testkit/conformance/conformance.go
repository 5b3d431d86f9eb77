// Package conformance gives tests the cases with known answers in its testdata
// folder, whose README describes them.
package conformance

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"example.org/muster/facts"
	"example.org/muster/filter"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/data/factsource"
)

// Dir returns the directory of the cases.
func Dir(t testing.TB) string {
	t.Helper()
	const self = "example.org/muster/internal/testkit/conformance"
	home, err := exec.Command("go", "list", "-find", "-f", "{{.Dir}}", self).Output()
	if err != nil {
		t.Fatalf("finding the conformance cases: %v", err)
	}
	return filepath.Join(string(bytes.TrimSpace(home)), "testdata")
}

// Cases decodes each line of the named file.
func Cases[T any](t testing.TB, name string) []T {
	t.Helper()
	dir := Dir(t)
	var cases []T
	for line := range bytes.Lines(read(t, filepath.Join(dir, name))) {
		var c T
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatalf("%s:%d: %v", name, len(cases)+1, err)
		}
		cases = append(cases, c)
	}
	if len(cases) == 0 {
		t.Fatalf("%s has no cases", name)
	}
	return cases
}

// Fleet returns the nodes that the cases are about, by identity.
func Fleet(t testing.TB) map[string]*filter.Node {
	t.Helper()
	dir := Dir(t)
	entries, err := os.ReadDir(filepath.Join(dir, "fleet"))
	if err != nil {
		t.Fatal(err)
	}
	fleet := map[string]*filter.Node{}
	for _, entry := range entries {
		home := filepath.Join(dir, "fleet", entry.Name())
		node := &filter.Node{Identity: entry.Name(), Agents: []string{"rpcutil"}}
		if node.Facts, err = facts.Parse(read(t, filepath.Join(home, "facts.yaml"))); err != nil {
			t.Fatalf("%s: %v", home, err)
		}
		if node.Classes, err = factsource.ParseClasses(read(t, filepath.Join(home, "classes.txt"))); err != nil {
			t.Fatalf("%s: %v", home, err)
		}
		fleet[node.Identity] = node
	}
	return fleet
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	text, err := textfile.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}
