// Package secrets_test runs secrets and layered data through the real binaries.
package secrets_test

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.org/muster/internal/testkit/fleettest"
)

func TestScripts(t *testing.T) { fleettest.Scripts(t, testscript.Params{}) }
