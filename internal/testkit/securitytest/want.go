package securitytest

import (
	"strings"
	"testing"
)

// Want fails the test unless err contains reason, or is nil if reason is empty.
func Want(t testing.TB, err error, reason string) {
	t.Helper()
	switch {
	case reason == "" && err != nil:
		t.Errorf("refused: %v", err)
	case reason != "" && (err == nil || !strings.Contains(err.Error(), reason)):
		t.Errorf("got error %v, want one with %q", err, reason)
	}
}
