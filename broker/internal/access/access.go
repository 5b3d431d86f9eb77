// Package access decides who may connect to a broker, and confines each
// connection to the subjects of the one identity that its credential proves.
package access

import (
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

// A Login is what a connection presents. Only TLS and Remote are not the peer's
// own word.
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

// joinTime is how long a connection may take to join.
const joinTime = 30 * time.Second

// A Gate admits connections. It is safe for concurrent use.
type Gate struct {
	own      *pki.Credential
	trust    *pki.Trust
	byCert   bool
	accounts *accounts
	admins   []string
	shared   []string // The names of shared certificates.
	failures *throttle
	isToken  atomic.Pointer[func(secret string) error]
}

// RevokedFile is where a broker keeps its own copy of the revocation lists, so
// that they apply while the shared store is out of reach.
func RevokedFile(cfg *config.Config) string {
	return filepath.Join(config.StateDir.Get(cfg), "broker-revoked.pem")
}

// New reads the broker's credentials and logs what is weak about them.
func New(cfg *config.Config, log zerolog.Logger) (g *Gate, err error) {
	g = &Gate{shared: config.BrokerSharedCerts.Get(cfg), failures: newThrottle()}
	files := pki.TrustFiles{
		CallerCA: config.BrokerCallerCA.Get(cfg), NodeCA: config.BrokerNodeCA.Get(cfg),
		Callers: config.X509Callers.Get(cfg), Revoked: RevokedFile(cfg),
	}
	if g.byCert = files.CallerCA != "" || files.NodeCA != ""; g.byCert {
		files.CRL = config.X509CRL.Get(cfg)
	}
	if cert, key := config.BrokerTLSCert.Get(cfg), config.BrokerTLSKey.Get(cfg); cert != "" && key != "" {
		if g.own, err = pki.LoadCredential(cert, key); err != nil {
			return nil, fmt.Errorf("the broker's certificate: %w", err)
		}
	} else if cert != "" || key != "" || g.byCert {
		return nil, fmt.Errorf("%s: TLS, and logging in by certificate, need both broker.tls.cert and broker.tls.key", cfg.File())
	}
	if g.trust, err = pki.NewTrust(files); err != nil {
		return nil, err
	}
	if g.accounts, err = newAccounts(cfg); err != nil {
		return nil, err
	}

	sharedNames := slices.Concat(g.shared, g.accounts.sharedNames())
	for _, name := range sharedNames {
		log.Warn().Str("login", name).Msg("this login is shared, so confinement and administrator rights are off for it: " +
			"whoever has it can read others' requests and replies, and register as any node")
	}
	for _, name := range config.BrokerAdmins.Get(cfg) {
		if name = strings.TrimPrefix(name, pki.CallerPrefix); !slices.Contains(sharedNames, name) {
			g.admins = append(g.admins, name)
		}
	}
	if !g.Authenticates() {
		log.Warn().Msg("the broker has no logins, so confinement is off: every local user can connect as anyone, an administrator included")
	}
	return g, nil
}

// TLS returns the settings of the client port, or nil if it is plain.
func (g *Gate) TLS() *tls.Config {
	if g.own == nil {
		return nil
	}
	c := &tls.Config{
		MinVersion:             tls.VersionTLS12,
		SessionTicketsDisabled: true, // No client here resumes.
		GetCertificate:         func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &g.own.Pair().Certificate, nil },
	}
	if g.byCert {
		// The handshake proves the key; Admit judges the certificate, by the
		// role that is claimed and the files as they are then.
		c.ClientAuth = tls.RequestClientCert
	}
	return c
}

// Credential returns the broker's own certificate, or nil if it has none.
func (g *Gate) Credential() *pki.Credential { return g.own }

// Trust returns the authorities and revocation lists that the gate goes by.
func (g *Gate) Trust() *pki.Trust { return g.trust }

// Authenticates reports whether connections need a credential.
func (g *Gate) Authenticates() bool { return g.byCert || g.accounts.configured() }

// Admin reports whether the connected caller of that name is an administrator.
// Admit lets no shared login take such a name.
func (g *Gate) Admin(caller string) bool {
	return !g.Authenticates() || slices.Contains(g.admins, caller)
}

// AllowJoining admits joiners whose password isToken accepts. Until it is
// called, none is admitted.
func (g *Gate) AllowJoining(isToken func(secret string) error) { g.isToken.Store(&isToken) }

// Admit returns what the connection may do. Its error is for the broker's log,
// and holds no secret.
func (g *Gate) Admit(l Login) (Grant, error) {
	grant := Grant{Peer: l.Claim.Peer}
	var err error
	switch {
	case !protocol.ValidName(l.Claim.Name):
		err = errors.New("it is not a Muster connection")
	case l.Claim.Kind == protocol.KindJoiner:
		err = g.admitJoiner(l, &grant)
	case !g.Authenticates():
		grant.Shared = true
	case l.User != "" && g.accounts.configured():
		err = g.admitByPassword(l, &grant)
	case l.TLS != nil && len(l.TLS.PeerCertificates) > 0:
		err = g.admitByCertificate(l, &grant)
	default:
		err = errors.New("it presented no credential that this broker takes")
	}
	if err != nil {
		return Grant{}, err
	}
	admin := l.Claim.Kind == protocol.KindCaller && g.Admin(l.Claim.Name)
	if admin && grant.Shared && g.Authenticates() {
		return Grant{}, fmt.Errorf("a shared login cannot connect as the administrator %s", l.Claim.Name)
	}
	grant.Publish, grant.Subscribe = l.Claim.Permissions(admin)
	return grant, nil
}

func (g *Gate) admitJoiner(l Login, grant *Grant) error {
	isToken := g.isToken.Load()
	if isToken == nil || l.TLS == nil {
		return errors.New("this broker enrols no nodes: that needs TLS and broker.node_ca_key")
	}
	grant.Until = time.Now().Add(joinTime)
	return g.failures.try(l.Remote, "", func() error { return (*isToken)(l.Password) })
}

func (g *Gate) admitByPassword(l Login, grant *Grant) error {
	a, err := g.accounts.find(l.Claim.Kind, l.User)
	if err != nil {
		return err
	}
	if err := g.failures.try(l.Remote, l.User, func() error { return a.check(l.Password) }); err != nil {
		return fmt.Errorf("the login %s: %w", l.User, err)
	}
	grant.account, grant.Shared = a, a.kind == kindShared
	if !grant.Shared && l.User != l.Claim.Name {
		return fmt.Errorf("the login %s cannot connect as %s", l.User, l.Claim.Name)
	}
	return nil
}

func (g *Gate) admitByCertificate(l Login, grant *Grant) error {
	role := pki.Node
	if l.Claim.Kind == protocol.KindCaller {
		role = pki.Caller
	}
	holder, err := g.trust.Verify(role, l.TLS.PeerCertificates)
	if err != nil {
		return err
	}
	grant.Holder, grant.Until, grant.Shared = holder, holder.NotAfter, slices.Contains(g.shared, holder.Name)
	if !grant.Shared && holder.Name != l.Claim.Name {
		return fmt.Errorf("the certificate of %s cannot connect as %s", holder.Name, l.Claim.Name)
	}
	return nil
}

// Withdrawn reports why a connection must go: its certificate has been revoked,
// its CA replaced, or its login removed or changed. A file that cannot be read
// stops new logins, but withdraws none.
func (g *Gate) Withdrawn(grant Grant) error {
	if grant.Holder != nil {
		if err := g.trust.Check(grant.Holder); errors.Is(err, pki.ErrRevoked) {
			return err
		}
		if g.trust.CARemoved(grant.Holder) {
			return fmt.Errorf("the CA of %s is no longer trusted", grant.Holder.Name)
		}
	}
	if grant.account != nil && g.accounts.removed(grant.account) {
		return fmt.Errorf("the login %s was removed or changed", grant.account.name)
	}
	return nil
}
