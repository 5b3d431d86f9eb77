package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

const (
	// patience bounds each step on the network.
	patience = 10 * time.Second
	// noticeableSkew is well above what a working time service leaves.
	noticeableSkew = 5 * time.Second

	// FixClock is the fix for a skew.
	FixClock = "set the clocks, and keep them in step with NTP (timedatectl set-ntp true, or w32tm /resync)"
)

// each examines n things at once, so that dead hosts cost one timeout between
// them, and keeps their findings in order.
func (r *Report) each(n int, examine func(r *Report, i int)) {
	parts := make([]Report, n)
	var running sync.WaitGroup
	for i := range parts {
		parts[i].role = r.role
		running.Go(func() { examine(&parts[i], i) })
	}
	running.Wait()
	for _, part := range parts {
		for _, f := range part.Findings {
			r.add(f.Check, f.Level, f.Message, f.Fix)
		}
	}
}

// reach reports whether address resolves and takes a connection. source is where
// it was configured.
func (r *Report) reach(ctx context.Context, address, source, start string) bool {
	conn, err := (&net.Dialer{Timeout: patience}).DialContext(ctx, "tcp", address)
	if err == nil {
		conn.Close()
		return true
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		r.Fail("name", fmt.Sprintf("%s does not resolve: %s", lookup.Name, lookup.Err), "correct the name at "+source+", or add it to DNS")
	} else if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		r.Fail("network", address+" does not answer", "see that the host is up, and that firewalls let this one reach that TCP port")
	} else {
		r.Fail("network", fmt.Sprintf("cannot reach %s: %v", address, errors.Unwrap(err)), start+", or correct the address at "+source)
	}
	return false
}

// brokers tries each of the pool alone, since a failover hides a broken one.
func (r *Report) brokers(ctx context.Context, cfg *config.Config, login *bus.Options) {
	members := config.NATSPool.Members(cfg)
	r.each(len(members), func(r *Report, i int) {
		r.broker(ctx, login.Endpoints[i], login.Claim, cfg.Source(members[i].Host()))
	})
}

func (r *Report) broker(ctx context.Context, e bus.Endpoint, claim protocol.Claim, source string) {
	var shown *x509.Certificate
	how := "without TLS"
	if e.TLS != nil {
		verify := e.TLS.VerifyConnection
		e.TLS, how = e.TLS.Clone(), "over TLS"
		e.TLS.VerifyConnection = func(state tls.ConnectionState) error {
			if shown = state.PeerCertificates[0]; verify != nil {
				return verify(state)
			}
			return nil
		}
	}
	link, err := bus.Dial(ctx, bus.Options{Endpoints: []bus.Endpoint{e}, Claim: claim, Timeout: patience})
	if err != nil {
		// The port is tried alone only now, since a broker logs that as an error.
		if r.reach(ctx, e.Address, source, "start the broker there with a broker.host that this host can reach") {
			check, fix := diagnose(err)
			r.Fail(check, err.Error(), fix)
		}
		return
	}
	defer link.Close()
	r.OK("network", fmt.Sprintf("logged in to %s, %s", e.Address, how))
	if shown != nil {
		r.lifetime(shown, "the certificate of "+e.Address, renewBroker)
	}

	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	asked := time.Now()
	health, err := bus.Ask(ctx, link, protocol.OpHealth, struct{}{})
	switch {
	case errors.Is(err, bus.ErrStockServer):
		r.Warn("broker", e.Address+" is a stock NATS server, with no roster, jobs or locks", "run mcod broker in its place")
		return
	case err != nil:
		r.Fail("broker", err.Error(), "read the broker's log, and run mcod doctor there")
		return
	case health.Store != "":
		r.Fail("broker", e.Address+": "+health.Store, "start any broker that is down, free its disk, and read its log")
	case health.Brokers < health.Members:
		r.Warn("broker", fmt.Sprintf("%s reaches only %d of its cluster's %d brokers", e.Address, health.Brokers, health.Members), "run mcod doctor on each broker")
	}
	before := len(r.Findings)
	r.Clock(e.Address, Skew(health.Clock.Time(), asked, time.Now()))
	r.okSince(before, "clock", "in step with "+e.Address)
}

// Skew returns how far a clock is surely ahead of this host's, given that it
// showed reading at some time between earliest and latest.
func Skew(reading, earliest, latest time.Time) time.Duration {
	return max(reading.Sub(latest), 0) + min(reading.Sub(earliest), 0)
}

// Clock records another host's skew, if it is worth knowing.
func (r *Report) Clock(host string, ahead time.Duration) {
	side := "ahead of"
	if ahead < 0 {
		side = "behind"
	}
	message := fmt.Sprintf("the clock of %s is %v %s this host's", host, ahead.Abs().Round(time.Second), side)
	if ahead.Abs() > protocol.MaxSkew {
		r.Fail("clock", fmt.Sprintf("%s; past %v, requests are refused", message, protocol.MaxSkew), FixClock)
	} else if ahead.Abs() > noticeableSkew {
		r.Warn("clock", message, FixClock)
	}
}

// diagnose says what to do about a login that failed on an open port.
func diagnose(err error) (check, fix string) {
	if name, ok := errors.AsType[x509.HostnameError](err); ok {
		return "tls", fmt.Sprintf("use a name that its certificate has (%s), or %s", strings.Join(pki.Hosts(name.Certificate), ", "), renewBroker)
	}
	_, stranger := errors.AsType[x509.UnknownAuthorityError](err)
	_, invalid := errors.AsType[x509.CertificateInvalidError](err)
	switch {
	case stranger:
		return "tls", "if that is this fleet's broker, put the CA of its certificate in plugin.x509.node_ca, or in the pool's ssl.ca"
	case invalid, errors.Is(err, pki.ErrRevoked):
		return "tls", "check this host's clock, then " + renewBroker
	case errors.Is(err, nats.ErrSecureConnWanted):
		return "tls", "set broker.tls.cert and broker.tls.key on the broker"
	case errors.Is(err, nats.ErrAuthorization), strings.Contains(err.Error(), "remote error: tls:"):
		return "login", "see that the password is right, or that the certificate is from a CA that the broker names and is neither expired nor revoked"
	}
	return "network", "see that the port is a broker's broker.port, and read that broker's log"
}

// listeners checks that the broker on this host, and each of its cluster, listens.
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
	r.each(len(members), func(r *Report, i int) {
		address := members[i]
		if _, _, err := net.SplitHostPort(address); err != nil {
			address = net.JoinHostPort(strings.Trim(address, "[]"), cfg.Text(config.BrokerClusterPort))
		}
		if r.reach(ctx, address, cfg.Source(key), "start the broker there") {
			r.OK("network", "reached the cluster's member "+address)
		}
	})
}

// middleware checks only that MCollective's servers take a connection.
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
	r.each(len(members), func(r *Report, i int) { try(r, members[i].Address(cfg), members[i].Host()) })
}
