//go:build unix

package jobs_test

import (
	"testing"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

func TestABatchThatIsCancelledWhileItWaitsIsNotSent(t *testing.T) {
	f := up(t, "1")
	m, c := f.Mark(), f.Client()
	plan, err := c.Prepare(t.Context(), markRequest(m, one))
	fleettest.Check(t, err)
	_, err = plan.Run(t.Context(), client.Observer{Ready: func() error {
		_, err := c.Cancel(t.Context(), plan.ID)
		fleettest.Check(t, err)
		time.Sleep(1100 * time.Millisecond) // This is the wait under test.
		return nil
	}})
	fleettest.Check(t, err)
	f.MCO("jobs", "show", plan.ID, "--json").ExpectOutcomes(outcomes{one: client.Skipped})
	m.Expect()
}
