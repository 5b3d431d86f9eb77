package roster

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"example.org/muster/internal/wire/protocol"
)

// A broker that learns of a registration that it lacks fetches it from the node's
// own broker. The answer is split into messages of fetchChunkSize bytes, and a
// shorter message is the last.
const (
	fetchSubject   = "roster.1.fetch." // Followed by the id of the broker asked.
	fetchChunkSize = 512 << 10
	fetchTimeout   = 5 * time.Second
)

// A fetchQuery asks either for a node's record or for a schema.
type fetchQuery struct {
	Identity string          `json:"identity,omitempty"`
	Schema   protocol.Digest `json:"schema,omitzero"`
}

func (r *Roster) scheduleFetch(n *node) {
	if r.source(n) != nil {
		r.gossip.toFetch[n] = struct{}{}
		signal(r.gossip.fetch)
	}
}

// source returns the broker to fetch a node's registration from, or nil if no fetch
// is needed.
func (r *Roster) source(n *node) *peer {
	if len(n.sessions) == 0 {
		return nil
	}
	if reg := n.reg.Load(); reg != nil && reg.Digest == n.declaredDigest() &&
		r.missingSchemas(&reg.Registration, nil) == nil {
		return nil
	}
	return n.sessions[len(n.sessions)-1].via
}

// fetchLoop fetches the registrations of nodes that are connected to other brokers.
func (r *Roster) fetchLoop(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.gossip.fetch:
		}
		r.mu.Lock()
		toFetch := slices.Collect(maps.Keys(r.gossip.toFetch))
		clear(r.gossip.toFetch)
		r.mu.Unlock()
		var fetches errgroup.Group
		fetches.SetLimit(8)
		for _, n := range toFetch {
			fetches.Go(func() error {
				err := r.fetchNode(ctx, n)
				if err != nil {
					r.mu.Lock()
					defer r.mu.Unlock()
					r.scheduleFetch(n)
				}
				return err
			})
		}
		if fetches.Wait() != nil {
			select {
			case <-ctx.Done():
			case <-time.After(heartbeatInterval):
			}
		}
	}
}

func (r *Roster) fetchNode(ctx context.Context, n *node) error {
	r.mu.Lock()
	from := r.source(n)
	r.mu.Unlock()
	if from == nil {
		return nil
	}
	data, err := r.fetchFrom(ctx, from, fetchQuery{Identity: n.identity})
	if err != nil {
		return err
	}
	var rec record
	readable := r.decode(n.identity, data, &rec)
	r.mu.Lock()
	n.unreadable = !readable
	missing := r.missingSchemas(&rec.Registration, nil)
	r.mu.Unlock()
	if !readable {
		return nil
	}
	given := map[protocol.Digest][]byte{}
	for _, digest := range missing {
		if given[digest], err = r.fetchFrom(ctx, from, fetchQuery{Schema: digest}); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.nodes[n.identity] == n && r.source(n) == from {
		r.register(n, newRegistration(n.identity, rec), given)
	} else {
		r.scheduleFetch(n) // It may now be connected to a third broker.
	}
	return nil
}

func (r *Roster) fetchFrom(ctx context.Context, p *peer, q fetchQuery) (data []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	nc := r.Cluster.Conn
	sub, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = sub.Unsubscribe() }() // Fails only on a closed connection.
	body, _ := json.Marshal(q)               // Strings always encode.
	if err := nc.PublishRequest(fetchSubject+p.server, sub.Subject, body); err != nil {
		return nil, err
	}
	for {
		m, err := sub.NextMsgWithContext(ctx)
		if err != nil {
			return nil, err
		}
		data = append(data, m.Data...)
		if len(data) == 0 {
			return nil, errors.New("the other broker no longer has it")
		}
		if len(m.Data) < fetchChunkSize {
			return data, nil
		}
	}
}

func (r *Roster) serveFetch(m *nats.Msg) {
	var (
		q    fetchQuery
		data []byte
		reg  *registration
	)
	if json.Unmarshal(m.Data, &q) != nil {
		return
	}
	r.mu.Lock()
	if n := r.nodes[q.Identity]; n != nil {
		reg = n.reg.Load()
	} else if s := r.schemas[q.Schema]; s != nil {
		data = s.text
	}
	r.mu.Unlock()
	if reg != nil {
		data = reg.encode()
	}
	for ; len(data) >= fetchChunkSize; data = data[fetchChunkSize:] {
		_ = m.Respond(data[:fetchChunkSize]) // The other broker asks again.
	}
	_ = m.Respond(data)
}
