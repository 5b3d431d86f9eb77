//go:build browser

package console

import (
	"testing"

	"example.org/muster/internal/testkit/browsertest"
	"example.org/muster/internal/testkit/consoletest"
	"example.org/muster/internal/testkit/fleettest"
)

func TestShellInBrowser(t *testing.T) {
	f := fleettest.Up(t, "--nodes", "1")
	tab := browsertest.Open(t, consoletest.Start(t, f), "/nowhere")
	tab.AwaitText("main", "Not found")
	tab.AwaitText("#status", "operator", "administrator")
	tab.Screenshots("missing")
}
