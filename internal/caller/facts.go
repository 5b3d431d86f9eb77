package caller

import (
	"context"
	"fmt"

	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
)

// Facts implements [transport.Broker].
func (c *Caller) Facts(ctx context.Context, q protocol.FactsQuery, see func(i int, f protocol.NodeFacts)) error {
	names := q.Names
	for next := 0; next < len(names); {
		q.Names = names[next:min(len(names), next+protocol.MaxFactsNames)]
		page, err := Ask(ctx, c, protocol.OpFacts, q)
		switch {
		case protocol.IsRefusal(err, protocol.CodeForbidden):
			return fmt.Errorf("%w until the brokers are upgraded", transport.ErrNoFacts)
		case err != nil:
			return err
		case page.Withheld:
			return fmt.Errorf("%w except to administrators and auditors", transport.ErrNoFacts)
		case len(page.Nodes) == 0 || len(page.Nodes) > len(q.Names):
			return fmt.Errorf("the broker gave the facts of %d nodes, when asked about %d", len(page.Nodes), len(q.Names))
		}
		for _, entry := range page.Nodes {
			see(next, entry)
			next++
		}
	}
	return nil
}
