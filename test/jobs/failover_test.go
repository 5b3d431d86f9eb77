//go:build unix

package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/testkit/fleettest"
)

// Each request starts while the only broker is dead, and must succeed once it is back.
func TestEveryRequestToTheBrokerSurvivesARestart(t *testing.T) {
	f := up(t, "2")
	ctx := t.Context()
	c := f.Client()
	summary, err := c.Call(ctx, client.Request{Agent: "rpcutil", Action: "ping"}, client.Observer{})
	fleettest.Check(t, err)
	job, err := c.Job(ctx, summary.ID)
	fleettest.Check(t, err)
	upload, err := c.Prepare(ctx, client.Request{
		Selection: client.Selection{Nodes: []string{one}}, Agent: "shell", Action: "run",
		Inputs:     agents.Inputs{"command": agents.Text("true")},
		Attachment: &client.Attachment{Content: strings.NewReader("text"), Size: 4},
	})
	fleettest.Check(t, err)
	f.Nodes[two].Kill()
	f.AwaitOnline(one)

	// expect returns err, or an error that shows an answer that is not as wanted.
	expect := func(wanted bool, answer any, err error) error {
		if err == nil && !wanted {
			return fmt.Errorf("the answer is %+v", answer)
		}
		return err
	}
	requests := map[string]func() error{
		"nodes": func() error {
			nodes, err := c.Nodes(ctx, client.Selection{Nodes: []string{one}})
			return expect(len(nodes) == 1, nodes, err)
		},
		"find": func() error {
			found, err := c.Find(ctx, client.Selection{Nodes: []string{one}})
			return expect(len(found.Nodes) == 1, found, err)
		},
		"forget": func() error {
			done, err := c.Forget(ctx, two)
			return expect(slices.Equal(done.Forgotten, []string{two}), done, err)
		},
		"jobs": func() error {
			jobs, err := c.Jobs(ctx, 10)
			return expect(len(jobs) > 0, jobs, err)
		},
		"job": func() error {
			_, err := c.Job(ctx, job.ID)
			return err
		},
		"results": func() error {
			_, err := job.Results(ctx, nil)
			return err
		},
		"cancel": func() error {
			_, err := c.Cancel(ctx, job.ID)
			return err
		},
		"lock": func() error {
			lock, err := c.Lock(ctx, "deploy")
			if err == nil {
				lock.Release()
			}
			return err
		},
		"watch": func() error {
			watching, stop := context.WithCancel(ctx)
			defer stop()
			return c.Watch(watching, stop, func(client.Event) {})
		},
		"upload": func() error {
			summary, err := upload.Run(ctx, client.Observer{})
			return expect(summary.Counts[client.OK] == 1, summary, err)
		},
	}

	f.Broker.Kill()
	errs := make(chan error)
	for name, request := range requests {
		go func() {
			err := request()
			if err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
			errs <- err
		}()
	}
	f.StartBroker()
	for range requests {
		err = errors.Join(err, <-errs)
	}
	fleettest.Check(t, err)
}
