//go:build unix

package jobs_test

import (
	"sync"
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

func TestABatchThatIsCancelledInThePauseBeforeItIsNotSent(t *testing.T) {
	f := up(t, "2")
	m, c := f.Mark(), f.Client()
	req := markRequest(m, one, two)
	req.Rollout = client.Rollout{Batch: client.Count(1), BatchSleep: new(10 * time.Millisecond)}
	plan, err := c.Prepare(t.Context(), req)
	fleettest.Check(t, err)
	_, err = plan.Run(t.Context(), client.Observer{Result: func(r client.Result) {
		if r.Sender == one {
			_, err := c.Cancel(t.Context(), plan.ID)
			fleettest.Check(t, err)
		}
	}})
	fleettest.Check(t, err)
	f.MCO("jobs", "show", plan.ID, "--json").ExpectOutcomes(outcomes{one: client.OK, two: client.Skipped})
	m.Expect(one)
}

func TestABatchIsNotSentAfterAShortWaitForItsNode(t *testing.T) {
	for _, how := range []string{"cancelled", "interrupted"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			f := fleettest.New(t, "--nodes", "1", "--agents", "shell")
			link := f.Link(f.NodeFile(one, "server.cfg"))
			f.StartAll()
			m, c, stop := f.Mark(), f.Client(), make(chan struct{})
			plan, err := c.Prepare(t.Context(), markRequest(m, one))
			fleettest.Check(t, err)

			// A broker that has just started awaits its nodes.
			restartBroker := func(client.Batch) {
				link.Stall(fleettest.Upstream)
				f.Broker.Stop()
				f.StartBroker()
				_, err := c.Role(t.Context()) // It waits for the next connection.
				fleettest.Check(t, err)
			}
			var waiting sync.Once
			var operator sync.WaitGroup
			intervene := func() {
				defer link.Restore()
				if how == "interrupted" {
					close(stop)
				} else if _, err := c.Cancel(t.Context(), plan.ID); err != nil {
					t.Error(err)
				}
			}
			summary, err := plan.Run(t.Context(), client.Observer{Stop: stop, Batch: restartBroker, Ready: func() error {
				waiting.Do(func() { operator.Go(intervene) })
				return nil
			}})
			operator.Wait()
			fleettest.Check(t, err)
			// The node is down instead of skipped if the broker has given up on it first.
			if summary.Counts[client.Skipped]+summary.Counts[client.Down] != 1 {
				t.Errorf("the summary is %+v", summary)
			}
			m.Expect()
		})
	}
}

func TestAPlainCallThatIsStoppedAtTheLastMomentIsNotSent(t *testing.T) {
	f := up(t, "1")
	m, stop := f.Mark(), make(chan struct{})
	observer := client.Observer{Stop: stop, Batch: func(client.Batch) { close(stop) }}
	summary, err := f.Client().Call(t.Context(), markRequest(m, one), observer)
	fleettest.Check(t, err)
	f.MCO("jobs", "show", summary.ID, "--json").ExpectOutcomes(outcomes{one: client.Skipped})
	m.Expect()
}
