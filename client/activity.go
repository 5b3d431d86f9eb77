package client

import (
	"context"
	"fmt"
	"time"

	"example.org/muster/internal/wire/protocol"
)

type (
	// Activity has the counts of consecutive periods. It is the broker's word.
	Activity = protocol.Activity
	// An ActivityCount is the number of jobs and runs that started in one period.
	ActivityCount = protocol.ActivityCount
)

// Activity counts the entries of [Client.History] in at most 400 periods, each one step long, of which the
// first starts at since. It leaves out polls.
func (c *Client) Activity(ctx context.Context, since time.Time, step time.Duration, periods int) (Activity, error) {
	broker, err := c.transport.Broker()
	if err != nil {
		return Activity{}, err
	}
	query := protocol.ActivityQuery{Since: protocol.At(since), Step: step.Milliseconds(), Periods: periods}
	activity, err := broker.Activity(ctx, query)
	if err == nil && len(activity.Periods) != periods {
		return Activity{}, fmt.Errorf("the broker counted %d periods, not %d", len(activity.Periods), periods)
	}
	return activity, err
}
