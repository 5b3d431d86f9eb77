package fleettest

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"example.org/muster/client"
)

// A Result is how a command ended.
type Result struct {
	t              testing.TB
	Args           []string
	Stdout, Stderr string
	Code           int
}

func (r Result) String() string {
	return fmt.Sprintf("%s: exit status %d\nstdout:\n%s\nstderr:\n%s", strings.Join(r.Args, " "), r.Code, tail(r.Stdout), tail(r.Stderr))
}

// Expect fails the test unless the command exited with code, and its stdout and
// stderr together hold each of texts.
func (r Result) Expect(code int, texts ...string) Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("want exit status %d from %v", code, r)
	}
	for _, text := range texts {
		if !strings.Contains(r.Stdout+r.Stderr, text) {
			r.t.Fatalf("want %q from %v", text, r)
		}
	}
	return r
}

// Entries reads the output of --json, by sender. It fails the test if a sender
// has two entries.
func (r Result) Entries() map[string]client.Result {
	r.t.Helper()
	var list []client.Result
	if err := json.Unmarshal([]byte(r.Stdout), &list); err != nil {
		r.t.Fatalf("%v in %v", err, r)
	}
	entries := make(map[string]client.Result, len(list))
	for _, entry := range list {
		entries[entry.Sender] = entry
	}
	if len(entries) != len(list) {
		r.t.Fatalf("a target has two outcomes in %v", r)
	}
	return entries
}

// ExpectOutcomes fails the test unless the output of --json has exactly these outcomes.
func (r Result) ExpectOutcomes(want map[string]client.Outcome) Result {
	r.t.Helper()
	got := map[string]client.Outcome{}
	for sender, entry := range r.Entries() {
		got[sender] = entry.Outcome
	}
	if !maps.Equal(got, want) {
		r.t.Fatalf("got the outcomes %v, want %v, from %v", got, want, r)
	}
	return r
}
