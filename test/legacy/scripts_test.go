package legacy

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.org/muster/internal/testkit/fleettest"
)

// These need no MCollective, so they have no build tag.
func TestScripts(t *testing.T) { fleettest.Scripts(t, testscript.Params{}) }
