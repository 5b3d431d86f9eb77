package node

import (
	"fmt"
	"sync"
	"time"

	"example.org/muster/internal/config"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

const (
	// connectTimeout is long enough for a whole fleet to do its TLS handshakes with a
	// broker at once.
	connectTimeout = 40 * time.Second
	// requestBacklog is how many bytes of requests may wait to enter the pipeline.
	requestBacklog = 16 << 20
	noticeBacklog  = 64 << 10
)

func (n *Node) newLink(cfg *config.Config) (*bus.Link, error) {
	endpoints, err := trust.Endpoints(cfg)
	if err != nil {
		return nil, err
	}
	if len(endpoints) == 0 {
		return nil, fmt.Errorf("no broker is configured: set plugin.nats.pool.1.host in %s", cfg.File())
	}
	// While a broker is unreachable, the same error is logged once a minute.
	var (
		mu       sync.Mutex
		last     string
		loggedAt time.Time
	)
	return bus.NewLink(bus.Options{
		Endpoints: endpoints, Randomize: config.NATSRandomize.Get(cfg), Timeout: connectTimeout,
		Claim: protocol.Claim{
			Peer:     protocol.Peer{Kind: protocol.KindNode, Name: n.self.Identity},
			Instance: n.self.Instance, Collectives: config.Collectives.Get(cfg),
		},
		Report: func(err error) {
			mu.Lock()
			defer mu.Unlock()
			if err.Error() != last || time.Since(loggedAt) > time.Minute {
				last, loggedAt = err.Error(), time.Now()
				n.log.Warn().Msg(last)
			}
		},
	}), nil
}

// listen subscribes to requests and starts connecting to the brokers.
func (n *Node) listen(cfg *config.Config) {
	n.link.Subscribe(protocol.RequestSubject(n.self), requestBacklog, n.receive)
	for _, collective := range config.Collectives.Get(cfg) {
		n.link.Subscribe(protocol.BroadcastSubject(collective), requestBacklog, n.receive)
	}
	n.link.Subscribe(protocol.Notices, noticeBacklog, n.noteRelease)
	updater := trust.NewUpdater(cfg, n.log, n.link)
	n.link.OnConnect(func(conn *bus.Conn) {
		n.log.Info().Str("broker", conn.Address()).Msg("connected")
		rejoined := n.rejoin(conn, updater)
		if !rejoined {
			updater.SyncRevocations(conn)
			n.catchUpFirst(conn)
		}
		n.register(conn, rejoined)
	})
	n.link.Start()
}

// receive handles one NATS message. It blocks while the pipeline is full.
func (n *Node) receive(_ string, data []byte) {
	in := n.parseRequest(data)
	if in.err == nil && in.contents.Dispatch.Queued && !in.contents.Dispatch.Immediate {
		n.queue.add(n, in)
		return
	}
	n.startServing(in)
}
