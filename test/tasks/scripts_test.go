//go:build unix

// Package tasks_test tests Puppet tasks through the real mco and mcod.
package tasks_test

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.org/muster/internal/testkit/fleettest"
)

func TestScripts(t *testing.T) {
	fleettest.Scripts(t, testscript.Params{Dir: "testdata"})
}
