//go:build unix

// Package facts_test shows facts, data functions and policies at work through mco.
package facts_test

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.org/muster/internal/testkit/fleettest"
)

func TestScripts(t *testing.T) { fleettest.Scripts(t, testscript.Params{}) }
