//go:build upgrade && linux

package upgrade_test

import (
	"slices"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

// expectNothingLost compares the output of a command with --json before and after the upgrade.
func expectNothingLost(t *testing.T, before, after fleettest.Result) {
	t.Helper()
	if !includes(decode[any](t, after), decode[any](t, before)) {
		t.Errorf("something was lost or changed.\nBefore the upgrade, %v\nAfter it, %v", before, after)
	}
}

// includes reports whether the JSON value got has everything that want has. It
// may have more fields and more elements.
func includes(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, ok := got.(map[string]any)
		for name, value := range want {
			ok = ok && includes(fields[name], value)
		}
		return ok
	case []any:
		elements, ok := got.([]any)
		for _, value := range want {
			ok = ok && slices.ContainsFunc(elements, func(element any) bool { return includes(element, value) })
		}
		return ok
	default:
		return got == want
	}
}
