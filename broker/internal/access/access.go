// Package access decides who may connect to a broker, and confines each
// connection to the subjects of the one identity that its credential proves.
package access

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/protocol"
)

// A Login is what a connection presents. TLS and Remote come from the transport.
// The other fields are the peer's unverified claims.
type Login struct {
	TLS            *tls.ConnectionState // Nil on a plain connection.
	User, Password string
	Remote         net.Addr
	Claim          protocol.Claim
}

// A Grant is what an admitted connection may do.
type Grant struct {
	Peer               protocol.Peer
	Publish, Subscribe []string
	// Until, unless zero, is when the connection must be closed.
	Until time.Time
	// Shared means that the credential does not prove Peer.
	Shared bool
	// Holder is the connection's certificate, if it logged in with one.
	Holder *pki.Holder

	account *account
}

// joinTimeout is how long a joining host may stay connected.
const joinTimeout = 30 * time.Second

// A Controller decides which connections to accept, and what each may do. It is
// safe for concurrent use.
type Controller struct {
	credential   *pki.Credential
	trust        *pki.Trust
	acceptsCerts bool
	accounts     *accounts
	roles        map[string]protocol.Role // Those of administrators and auditors.
	shared       []string                 // The names of shared certificates.
	failures     *throttle
	isToken      atomic.Pointer[func(secret string) error]
}

// RevokedFile returns the path of the broker's own copy of the revocation lists.
// The copy lets them apply while the shared store is unavailable.
func RevokedFile(cfg *config.Config) string {
	return filepath.Join(config.StateDir.Get(cfg), "broker-revoked.pem")
}

// New reads the broker's credentials, and logs a warning for each insecure setting.
func New(cfg *config.Config, log zerolog.Logger) (c *Controller, err error) {
	c = &Controller{shared: config.BrokerSharedCerts.Get(cfg), failures: newThrottle()}
	files := pki.TrustFiles{
		CallerCA: config.BrokerCallerCA.Get(cfg), NodeCA: config.BrokerNodeCA.Get(cfg),
		Callers: config.X509Callers.Get(cfg), Revoked: RevokedFile(cfg),
	}
	c.acceptsCerts = files.CallerCA != "" || files.NodeCA != ""
	if c.acceptsCerts {
		files.CRL = config.X509CRL.Get(cfg)
	}
	if cert, key := config.BrokerTLSCert.Get(cfg), config.BrokerTLSKey.Get(cfg); cert != "" && key != "" {
		if c.credential, err = pki.LoadCredential(cert, key); err != nil {
			return nil, fmt.Errorf("the broker's certificate: %w", err)
		}
	} else if cert != "" || key != "" || c.acceptsCerts {
		return nil, fmt.Errorf("%s: TLS, and logging in by certificate, need both broker.tls.cert and broker.tls.key",
			cfg.File())
	}
	if c.trust, err = pki.NewTrust(files); err != nil {
		return nil, err
	}
	if c.accounts, err = newAccounts(cfg); err != nil {
		return nil, err
	}

	sharedNames := slices.Concat(c.shared, c.accounts.sharedNames())
	for _, name := range sharedNames {
		log.Warn().
			Str("login", name).
			Msg("this login is shared, so confinement and administrator rights are off for it: " +
				"whoever has it can read others' requests and replies, and register as any node")
	}
	c.roles = map[string]protocol.Role{}
	assign := func(role protocol.Role, names []string) {
		for _, name := range names {
			name = strings.TrimPrefix(name, pki.CallerPrefix)
			if !slices.Contains(sharedNames, name) {
				c.roles[name] = role
			}
		}
	}
	assign(protocol.RoleAuditor, config.BrokerAuditors.Get(cfg))
	assign(protocol.RoleAdministrator, config.BrokerAdmins.Get(cfg))
	if !c.Authenticates() {
		log.Warn().Msg("the broker has no logins, so confinement is off: " +
			"every local user can connect as anyone, an administrator included")
	}
	return c, nil
}

// TLS returns the TLS settings of the client port, or nil if it does not use TLS.
func (c *Controller) TLS() *tls.Config {
	if c.credential == nil {
		return nil
	}
	settings := &tls.Config{
		MinVersion:             tls.VersionTLS12,
		SessionTicketsDisabled: true, // Muster's clients do not resume sessions.
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return &c.credential.Pair().Certificate, nil
		},
	}
	if c.acceptsCerts {
		// The handshake proves only that the peer has the key. Admit verifies the
		// certificate, for the claimed role and against the current CA files.
		settings.ClientAuth = tls.RequestClientCert
	}
	return settings
}

// Credential returns the broker's own certificate, or nil if it has none.
func (c *Controller) Credential() *pki.Credential { return c.credential }

// Trust returns the CAs and revocation lists that certificates are checked against.
func (c *Controller) Trust() *pki.Trust { return c.trust }

// Authenticates reports whether connections need a credential.
func (c *Controller) Authenticates() bool { return c.acceptsCerts || c.accounts.configured() }

// Role returns the role of the connected caller with that name. Admit does not let a shared
// login use the name of an administrator or an auditor.
func (c *Controller) Role(caller string) protocol.Role {
	if !c.Authenticates() {
		return protocol.RoleAdministrator
	}
	return cmp.Or(c.roles[caller], protocol.RoleOperator)
}

// IsAdmin reports whether a connected caller may change what is not its own.
func (c *Controller) IsAdmin(caller string) bool { return c.Role(caller) == protocol.RoleAdministrator }

// MayReadAll reports whether a connected caller may read every job, run, proposal, event and
// node's facts, as administrators and auditors may.
func (c *Controller) MayReadAll(caller string) bool { return c.Role(caller).MayReadAll() }

// AllowJoining admits joining hosts whose password isToken accepts. Until it is
// called, they are all refused.
func (c *Controller) AllowJoining(isToken func(secret string) error) { c.isToken.Store(&isToken) }

// Admit returns what the connection may do. Its error is for the broker's log,
// and holds no secret.
func (c *Controller) Admit(l Login) (Grant, error) {
	grant := Grant{Peer: l.Claim.Peer}
	var err error
	switch {
	case !protocol.ValidName(l.Claim.Name):
		err = errors.New("it is not a Muster connection")
	case l.Claim.Kind == protocol.KindJoiner:
		err = c.admitJoiner(l, &grant)
	case !c.Authenticates():
		grant.Shared = true
	case l.User != "" && c.accounts.configured():
		err = c.admitByPassword(l, &grant)
	case l.TLS != nil && len(l.TLS.PeerCertificates) > 0:
		err = c.admitByCertificate(l, &grant)
	default:
		err = errors.New("it presented no credential that this broker takes")
	}
	if err != nil {
		return Grant{}, err
	}
	readsAll := l.Claim.Kind == protocol.KindCaller && c.MayReadAll(l.Claim.Name)
	if readsAll && grant.Shared && c.Authenticates() {
		return Grant{}, fmt.Errorf("a shared login cannot connect as the %s %s", c.Role(l.Claim.Name), l.Claim.Name)
	}
	grant.Publish, grant.Subscribe = l.Claim.Permissions(readsAll)
	return grant, nil
}

func (c *Controller) admitJoiner(l Login, grant *Grant) error {
	isToken := c.isToken.Load()
	if isToken == nil || l.TLS == nil {
		return errors.New("this broker enrols no nodes: that needs TLS and broker.node_ca_key")
	}
	grant.Until = time.Now().Add(joinTimeout)
	return c.failures.try(l.Remote, "", func() error { return (*isToken)(l.Password) })
}

func (c *Controller) admitByPassword(l Login, grant *Grant) error {
	a, err := c.accounts.find(l.Claim.Kind, l.User)
	if err != nil {
		return err
	}
	if err := c.failures.try(l.Remote, l.User, func() error { return a.check(l.Password) }); err != nil {
		return fmt.Errorf("the login %s: %w", l.User, err)
	}
	grant.account, grant.Shared = a, a.kind == kindShared
	if !grant.Shared && l.User != l.Claim.Name {
		return fmt.Errorf("the login %s cannot connect as %s", l.User, l.Claim.Name)
	}
	return nil
}

func (c *Controller) admitByCertificate(l Login, grant *Grant) error {
	role := pki.Node
	if l.Claim.Kind == protocol.KindCaller {
		role = pki.Caller
	}
	holder, err := c.trust.Verify(role, l.TLS.PeerCertificates)
	if err != nil {
		return err
	}
	grant.Holder, grant.Until, grant.Shared = holder, holder.NotAfter, slices.Contains(c.shared, holder.Name)
	if !grant.Shared && holder.Name != l.Claim.Name {
		return fmt.Errorf("the certificate of %s cannot connect as %s", holder.Name, l.Claim.Name)
	}
	return nil
}

// Withdrawn returns an error if a connection must be closed because its certificate
// was revoked, its CA was replaced, or its login was removed or changed. An
// unreadable file blocks new logins, but closes no connection.
func (c *Controller) Withdrawn(grant Grant) error {
	if grant.Holder != nil {
		if err := c.trust.Check(grant.Holder); errors.Is(err, pki.ErrRevoked) {
			return err
		}
		if c.trust.CARemoved(grant.Holder) {
			return fmt.Errorf("the CA of %s is no longer trusted", grant.Holder.Name)
		}
	}
	if grant.account != nil && c.accounts.removed(grant.account) {
		return fmt.Errorf("the login %s was removed or changed", grant.account.name)
	}
	return nil
}
