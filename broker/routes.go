package broker

import (
	"context"
	"errors"
	"net"
	"reflect"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// nats-server closes a route that has left more than routeMaxPingsOut pings unanswered.
const (
	routePingInterval = 2 * time.Second
	routeMaxPingsOut  = 3
)

// maxRouteBacklog is the bytes of a route's backlog from which it gets no more time. nats-server
// limits the backlog of a client, but not that of a route.
const maxRouteBacklog = 256 << 20

// keepBusyRoutes keeps a route open for as long as messages or pings arrive on it.
//
// A route's pings and pongs wait behind its messages, and up to 64 MiB of those share one write
// deadline. So nats-server alone would close a route that has a backlog of some seconds, and lose
// the backlog. The clients would then send their requests again, which makes a new backlog.
func (b *Broker) keepBusyRoutes() error {
	if b.cluster == nil {
		return nil
	}
	b.every(routePingInterval/2, func(context.Context) {
		if err := extendLiveRoutes(b.server.Server); err != nil {
			b.log.Error().Err(err).Msg("a busy route may be closed")
		}
	})
	return nil
}

var errNoRouteAccess = errors.New("this build's nats-server does not let the broker reach its routes")

// extendLiveRoutes gives more time to each route that has lately received a message or a ping: it
// forgets all but one unanswered ping, and moves the write deadline. nats-server has no option for
// that, so this function uses its private fields.
func extendLiveRoutes(s *server.Server) error {
	routes, err := routesOf(s)
	if err != nil {
		return err
	}
	for _, route := range routes {
		mu, socket := privateField[sync.RWMutex](route, "mu"), privateField[net.Conn](route, "nc")
		received, unanswered := privateField[time.Time](route, "lastIn"), privateField[int](route, "ping", "out")
		backlog := privateField[int64](route, "out", "pb")
		if mu == nil || socket == nil || received == nil || unanswered == nil || backlog == nil {
			return errNoRouteAccess
		}
		mu.Lock()
		if *socket != nil && time.Since(*received) < routePingInterval && *backlog < maxRouteBacklog {
			*unanswered = min(*unanswered, 1)
			_ = (*socket).SetWriteDeadline(time.Now().Add(writeTimeout)) // This fails only if it has closed.
		}
		mu.Unlock()
	}
	return nil
}

// routesOf returns nats-server's connections to the other brokers. Each broker has a pool of them,
// and one more for the system account.
func routesOf(s *server.Server) (routes []reflect.Value, err error) {
	fields := reflect.ValueOf(s).Elem()
	mu := privateField[sync.RWMutex](fields, "mu")
	pools, pinned := fields.FieldByName("routes"), fields.FieldByName("accRoutes")
	if mu == nil || pools.Kind() != reflect.Map || pinned.Kind() != reflect.Map {
		return nil, errNoRouteAccess
	}
	mu.RLock()
	defer mu.RUnlock()
	for _, groups := range []reflect.Value{pools, pinned} {
		for _, group := range groups.Seq2() {
			for _, route := range group.Seq2() {
				if !route.IsNil() { // A pool has gaps while it connects.
					routes = append(routes, route.Elem())
				}
			}
		}
	}
	return routes, nil
}
