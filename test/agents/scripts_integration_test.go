//go:build integration && linux

package agents_test

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.org/muster/internal/testkit/fleettest"
)

func TestScriptsWithOtherPrograms(t *testing.T) {
	fleettest.Scripts(t, testscript.Params{Dir: "testdata/integration"})
}
