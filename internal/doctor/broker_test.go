package doctor

import (
	"fmt"
	"testing"

	"example.org/muster/internal/wire/bus"
)

func TestABusyBrokerIsNoFaultOfTheLogin(t *testing.T) {
	if check, fix := diagnose(fmt.Errorf("%w (remote error: tls: internal error)", bus.ErrBusy)); check != "broker" {
		t.Errorf("%s: %s", check, fix)
	}
}
