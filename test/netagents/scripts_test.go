//go:build unix

// Package netagents tests the nettest, nrpe, puppet and firewall agents, and
// external ones, through the real mco.
package netagents

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.org/muster/internal/testkit/fleettest"
)

func TestScripts(t *testing.T) {
	fleettest.Scripts(t, testscript.Params{Dir: "testdata/portable"})
}
