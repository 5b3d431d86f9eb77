// Package conformance gives tests the cases with known answers that are kept
// beside the repository, in ../shared/conformance.
package conformance

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"example.org/muster/facts"
	"example.org/muster/filter"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/data/factsource"
)

// Dir returns the directory of the cases, or "" in a checkout that has none. Under
// CI their absence fails the test.
func Dir(t testing.TB) string {
	t.Helper()
	_, source, _, _ := runtime.Caller(0)
	dir := filepath.Join(filepath.Dir(source), "..", "..", "..", "..", "shared", "conformance")
	if _, err := os.Stat(dir); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatalf("CI needs the conformance cases: %v", err)
		}
		t.Logf("no conformance cases: %v", err)
		return ""
	}
	return dir
}

// Cases decodes each line of the named file. The result is empty if Dir is "".
func Cases[T any](t testing.TB, name string) []T {
	t.Helper()
	dir := Dir(t)
	if dir == "" {
		return nil
	}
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
	if dir == "" {
		return nil
	}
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
