package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// brokers logs in to each broker of the pool separately, because failover would hide a broken one.
func (r *Report) brokers(ctx context.Context, cfg *config.Config, login *bus.Options) {
	members := config.NATSPool.Members(cfg)
	r.inParallel(len(members), func(r *Report, i int) {
		r.broker(ctx, login.Endpoints[i], login.Claim, cfg.Source(members[i].Host()))
	})
}

// broker logs in to one broker, and checks its certificate, its health and its clock.
func (r *Report) broker(ctx context.Context, e bus.Endpoint, claim protocol.Claim, source string) {
	var brokerCert *x509.Certificate
	how := "without TLS"
	if e.TLS != nil {
		verify := e.TLS.VerifyConnection
		e.TLS, how = e.TLS.Clone(), "over TLS"
		e.TLS.VerifyConnection = func(state tls.ConnectionState) error {
			brokerCert = state.PeerCertificates[0]
			if verify != nil {
				return verify(state)
			}
			return nil
		}
	}
	link, err := bus.Dial(ctx, bus.Options{Endpoints: []bus.Endpoint{e}, Claim: claim, Timeout: networkTimeout})
	if err != nil {
		// A broker logs a bare TCP connection as an error, so one is tried only after the login has failed.
		if r.reach(ctx, e.Address, source, "start the broker there with a broker.host that this host can reach") {
			check, fix := diagnose(err)
			r.Fail(check, err.Error(), fix)
		}
		return
	}
	defer link.Close()
	r.OK("network", fmt.Sprintf("logged in to %s, %s", e.Address, how))
	if brokerCert != nil {
		r.lifetime(brokerCert, "the certificate of "+e.Address, renewBroker)
	}

	ctx, cancel := context.WithTimeout(ctx, networkTimeout)
	defer cancel()
	asked := time.Now()
	health, err := bus.Ask(ctx, link, protocol.OpHealth, struct{}{})
	switch {
	case errors.Is(err, bus.ErrStockServer):
		r.Warn("broker", e.Address+" is a stock NATS server, with no roster, jobs or locks",
			"run mcod broker in its place")
		return
	case err != nil:
		r.Fail("broker", err.Error(), "read the broker's log, and run mcod doctor there")
		return
	case health.Store != "":
		r.Fail("broker", e.Address+": "+health.Store,
			"start any broker that is down, and free space on any disk that is short; the store then recovers by itself")
	case health.Brokers < health.Members:
		message := fmt.Sprintf("%s reaches only %d of its cluster's %d brokers", e.Address, health.Brokers, health.Members)
		r.Warn("broker", message, "run mcod doctor on each broker")
	}
	before := len(r.Findings)
	r.Clock(e.Address, Skew(health.Clock.Time(), asked, time.Now()))
	r.okSince(before, "clock", "in step with "+e.Address)
}

// diagnose returns the check and the fix for a login that failed although the port is open.
func diagnose(err error) (check, fix string) {
	if name, ok := errors.AsType[x509.HostnameError](err); ok {
		hosts := strings.Join(pki.Hosts(name.Certificate), ", ")
		return "tls", fmt.Sprintf("use a name that its certificate has (%s), or %s", hosts, renewBroker)
	}
	_, unknownCA := errors.AsType[x509.UnknownAuthorityError](err)
	_, invalid := errors.AsType[x509.CertificateInvalidError](err)
	switch {
	case unknownCA:
		return "tls", "if that is this fleet's broker, " +
			"put the CA of its certificate in plugin.x509.node_ca, or in the pool's ssl.ca"
	case invalid, errors.Is(err, pki.ErrRevoked):
		return "tls", "check this host's clock, then " + renewBroker
	case errors.Is(err, nats.ErrSecureConnWanted):
		return "tls", "set broker.tls.cert and broker.tls.key on the broker"
	case errors.Is(err, bus.ErrBusy):
		return "broker", "try again in a minute, and read that broker's log"
	case errors.Is(err, nats.ErrAuthorization), strings.Contains(err.Error(), "remote error: tls:"):
		return "login", "see that the password is right, " +
			"or that the certificate is from a CA that the broker names and is neither expired nor revoked"
	}
	return "network", "see that the port is a broker's broker.port, and read that broker's log"
}
