//go:build unix

// Package agents_test tests the standard agents and external ones through the real mco.
// The tests that need a network namespace are in ../netns.
package agents_test

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.org/muster/internal/testkit/fleettest"
)

func TestScripts(t *testing.T) {
	fleettest.Scripts(t, testscript.Params{Dir: "testdata/portable"})
}
