package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"example.org/muster/internal/config"
)

// networkTimeout limits each step of a network check.
const networkTimeout = 10 * time.Second

// reach reports whether address resolves and accepts a TCP connection, and records a problem if
// not. source is the file and line that configure the address, and startHint says how to start the
// server.
func (r *Report) reach(ctx context.Context, address, source, startHint string) bool {
	conn, err := (&net.Dialer{Timeout: networkTimeout}).DialContext(ctx, "tcp", address)
	if err == nil {
		conn.Close()
		return true
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		r.Fail("name", fmt.Sprintf("%s does not resolve: %s", lookup.Name, lookup.Err),
			"correct the name at "+source+", or add it to DNS")
	} else if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		r.Fail("network", address+" does not answer",
			"see that the host is up, and that firewalls let this one reach that TCP port")
	} else {
		r.Fail("network", fmt.Sprintf("cannot reach %s: %v", address, errors.Unwrap(err)),
			startHint+", or correct the address at "+source)
	}
	return false
}

// listeners checks that the broker on this host and the other members of its cluster are listening.
func (r *Report) listeners(ctx context.Context, cfg *config.Config) {
	if config.BrokerPort.Get(cfg) != 0 {
		host := config.BrokerHost.Get(cfg)
		if net.ParseIP(host).IsUnspecified() {
			host = "127.0.0.1"
		}
		address := net.JoinHostPort(host, cfg.Text(config.BrokerPort))
		if r.reach(ctx, address, cfg.File(), "start the broker (systemctl start muster-broker)") {
			r.OK("network", "listening on "+address)
		}
	}
	const key = config.BrokerClusterMembers
	members := key.Get(cfg)
	r.inParallel(len(members), func(r *Report, i int) {
		address := members[i]
		if _, _, err := net.SplitHostPort(address); err != nil {
			address = net.JoinHostPort(strings.Trim(address, "[]"), cfg.Text(config.BrokerClusterPort))
		}
		if r.reach(ctx, address, cfg.Source(key), "start the broker there") {
			r.OK("network", "reached the cluster's member "+address)
		}
	})
}

// middleware checks only that MCollective's middleware accepts a TCP connection.
func (r *Report) middleware(ctx context.Context, cfg *config.Config, connector string) {
	try := func(r *Report, address string, host config.Key) {
		if r.reach(ctx, address, cfg.Source(host), "start "+connector+" there") {
			r.OK("network", "reached "+connector+" at "+address)
		}
	}
	if connector == "redis" {
		try(r, cfg.RedisAddress(), config.RedisHost)
		return
	}
	members := config.StompOf(connector).Pool().Members(cfg)
	r.inParallel(len(members), func(r *Report, i int) { try(r, members[i].Address(cfg), members[i].Host()) })
}
