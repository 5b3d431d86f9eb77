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

// A broker that hears of a registration that it lacks fetches it from the
// node's own broker, which answers in messages of at most fetchPiece bytes. A
// shorter one is the last.
const (
	fetchSubject = "roster.1.fetch." // Followed by the id of the broker asked.
	fetchPiece   = 512 << 10
	fetchTime    = 5 * time.Second
)

// A fetchQuery names a node, for its record, or else a schema.
type fetchQuery struct {
	Identity string          `json:"identity,omitempty"`
	Schema   protocol.Digest `json:"schema,omitzero"`
}

func (r *Roster) want(n *node) {
	if r.source(n) != nil {
		r.gossip.wanted[n] = struct{}{}
		signal(r.gossip.fetch)
	}
}

// source returns the broker to fetch a node's registration from, if there is need.
func (r *Roster) source(n *node) *peer {
	if len(n.sessions) == 0 {
		return nil
	}
	if reg := n.reg.Load(); reg != nil && reg.Digest == n.wanted() && r.missing(&reg.Registration, nil) == nil {
		return nil
	}
	return n.sessions[len(n.sessions)-1].via
}

func (r *Roster) keepFetching(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.gossip.fetch:
		}
		r.mu.Lock()
		wanted := slices.Collect(maps.Keys(r.gossip.wanted))
		clear(r.gossip.wanted)
		r.mu.Unlock()
		var fetches errgroup.Group
		fetches.SetLimit(8)
		for _, n := range wanted {
			fetches.Go(func() error {
				err := r.fetchNode(ctx, n)
				if err != nil {
					r.mu.Lock()
					defer r.mu.Unlock()
					r.want(n)
				}
				return err
			})
		}
		if fetches.Wait() != nil {
			select {
			case <-ctx.Done():
			case <-time.After(heartbeat):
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
	if !r.decode(n.identity, data, &rec) {
		return nil
	}
	r.mu.Lock()
	missing := r.missing(&rec.Registration, nil)
	r.mu.Unlock()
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
	}
	return nil
}

func (r *Roster) fetchFrom(ctx context.Context, p *peer, q fetchQuery) (data []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTime)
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
		if data = append(data, m.Data...); len(data) == 0 {
			return nil, errors.New("the other broker no longer has it")
		} else if len(m.Data) < fetchPiece {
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
	for ; len(data) >= fetchPiece; data = data[fetchPiece:] {
		_ = m.Respond(data[:fetchPiece]) // The other broker asks again.
	}
	_ = m.Respond(data)
}
