package client_test

import (
	"context"
	"fmt"
	"log"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/filter"
)

// Restart nginx on the web servers, two at a time, stopping at the first failure.
func Example() {
	ctx := context.Background()
	fleet, err := client.Connect(ctx, client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer fleet.Close()

	summary, err := fleet.Call(ctx, client.Request{
		Selection: client.Selection{Filter: filter.Spec{Facts: []string{"role=web"}}},
		Agent:     "service",
		Action:    "restart",
		Inputs:    agents.Inputs{"service": agents.Text("nginx")},
		Rollout:   client.Rollout{Batch: client.Count(2)},
	}, client.Observer{
		Result: func(r client.Result) { fmt.Printf("%s: %s\n", r.Sender, r.Outcome) },
	})
	if err != nil {
		log.Print("nothing was sent: ", err)
		return
	}
	fmt.Printf("%d of %d are ok\n", summary.Counts[client.OK], summary.Targets)
}
