// Package registrar is the broker's side of enrolment and revocation. It keeps join
// tokens, signs nodes' certificates and distributes the revocation lists. Its state
// is in the shared store, so all brokers of a cluster agree.
package registrar

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/time/rate"

	"example.org/muster/broker/internal/access"
	"example.org/muster/broker/internal/diskspace"
	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// Options are the parts of a broker that a registrar works with.
type Options struct {
	Config *config.Config
	Log    zerolog.Logger
	Access *access.Controller
	// Store is not yet open.
	Store *store.Store
	// InRoster reports whether a node of that identity has ever registered. It fails
	// until the roster has been read from the store.
	InRoster func(identity string) (bool, error)
	// Connections returns the grants of this broker's connections.
	Connections func() []access.Grant
	// DisconnectIf closes the connections whose grants match.
	DisconnectIf func(func(access.Grant) bool) (closed int)
	// Notify publishes on protocol.Notices.
	Notify func(protocol.Notice)
}

// A Registrar is safe for concurrent use.
type Registrar struct {
	Options
	ca *pki.Authority // The node CA, or nil if this broker lacks its key.

	tokens      *store.Bucket[token]
	holders     *store.Bucket[holder]
	sharedLists *store.Bucket[storedLists]

	joins   *rate.Limiter
	joining sync.Mutex

	merging sync.Mutex
	lists   atomic.Pointer[lists]
}

const (
	joinsPerSecond = 50
	// syncInterval is how soon a revocation at another broker takes effect here.
	syncInterval         = 2 * time.Second
	tokenCleanupInterval = time.Hour
)

// New reads the node CA's key, if one is configured, and the broker's copy of the
// revocation lists.
func New(opts Options) (*Registrar, error) {
	r := &Registrar{Options: opts, joins: rate.NewLimiter(joinsPerSecond, joinsPerSecond)}
	spec := func(name string) store.Spec { return store.Spec{Name: name, Format: 1, Priority: diskspace.Essential} }
	r.tokens = store.Declare[token](r.Store, spec("tokens"))
	r.holders = store.Declare[holder](r.Store, spec("holders"))
	r.sharedLists = store.Declare[storedLists](r.Store, spec("revocations"))
	known, err := pki.ReadRevocations(access.RevokedFile(r.Config))
	if err != nil {
		return nil, err
	}
	if err := r.setLists(known); err != nil {
		return nil, err
	}
	key := config.BrokerNodeCAKey.Get(r.Config)
	if key == "" {
		return r, nil
	}
	if config.BrokerNodeCA.Get(r.Config) == "" {
		return nil, fmt.Errorf("%s: broker.node_ca_key needs broker.node_ca", r.Config.Source(config.BrokerNodeCAKey))
	}
	if r.ca, err = pki.LoadAuthority(config.BrokerNodeCA.Get(r.Config), key); err != nil {
		return nil, err
	}
	callerCAs, err := r.Access.Trust().Authorities(pki.Caller)
	if err != nil {
		return nil, err
	}
	coversNodeCA := func(ca *x509.Certificate) bool {
		return ca.Equal(r.ca.Cert) || r.ca.Cert.CheckSignatureFrom(ca) == nil
	}
	if slices.ContainsFunc(callerCAs, coversNodeCA) {
		return nil, fmt.Errorf("%s: this key could also make callers, and so must not be on a broker",
			r.Config.Source(config.BrokerNodeCAKey))
	}
	r.Access.AllowJoining(r.isToken)
	return r, nil
}

// Register registers the registrar's handlers.
func (r *Registrar) Register(mux *bus.Mux) {
	const smallRequest, withLists = 16 << 10, 2 * protocol.MaxRevocations
	bus.Handle(mux, protocol.KindJoiner, protocol.OpJoin, smallRequest, r.join)
	bus.Handle(mux, protocol.KindNode, protocol.OpRenew, smallRequest, r.renew)
	bus.Handle(mux, protocol.KindNode, protocol.OpRevocations, withLists, r.exchangeRevocations)
	handleAdmin(r, mux, protocol.OpRevocations, withLists, r.exchangeRevocations)
	handleAdmin(r, mux, protocol.OpTokenCreate, 2*protocol.MaxBootstrap, r.createToken)
	handleAdmin(r, mux, protocol.OpTokenList, smallRequest, r.listTokens)
	handleAdmin(r, mux, protocol.OpTokenDelete, smallRequest, r.deleteToken)
	handleAdmin(r, mux, protocol.OpCertAdd, smallRequest, r.addCaller)
	handleAdmin(r, mux, protocol.OpCertList, smallRequest, r.listHolders)
	handleAdmin(r, mux, protocol.OpCertRevoke, withLists, r.revoke)
}

func handleAdmin[Q, A any](
	r *Registrar,
	mux *bus.Mux,
	op protocol.Op[Q, A],
	limit int,
	serve func(context.Context, protocol.Peer, Q) (A, error),
) {
	bus.Handle(
		mux,
		protocol.KindCaller,
		op,
		limit,
		func(ctx context.Context, from protocol.Peer, question Q) (answer A, err error) {
			if !r.Access.IsAdmin(from.Name) {
				r.Log.Warn().
					Str("by", from.Name).
					Str("question", string(op)).
					Msg("refused a caller who is not an administrator")
				return answer, refusal(protocol.CodeForbidden,
					"only an administrator may do this, and %s is not one (broker.admins)", from.Name)
			}
			return serve(ctx, from, question)
		},
	)
}

func refusal(code protocol.Code, format string, args ...any) error {
	return &protocol.Refusal{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (r *Registrar) requireCA() error {
	if r.ca == nil {
		return refusal("", "this broker does not hold the node CA's key (broker.node_ca_key); "+
			"with a site's own CA, issue and revoke there")
	}
	return nil
}

// Run keeps the revocation lists in sync with the store, closes connections whose
// credentials were withdrawn, and deletes expired tokens, until ctx ends.
func (r *Registrar) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	// These run in separate goroutines, so that a hanging store does not delay
	// disconnections.
	wg.Go(func() { every(ctx, syncInterval, r.disconnectWithdrawn) })
	wg.Go(func() { every(ctx, tokenCleanupInterval, func() { r.dropExpiredTokens(ctx) }) })
	var last string
	every(ctx, syncInterval, func() {
		switch err := r.Sync(ctx); {
		case err == nil:
			last = ""
		case ctx.Err() == nil && !unavailable(err) && err.Error() != last:
			last = err.Error()
			r.Log.Error().Err(err).Msg("cannot share the revocation lists")
		}
	})
}

func every(ctx context.Context, interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		do()
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (r *Registrar) disconnectWithdrawn() {
	r.DisconnectIf(func(grant access.Grant) bool {
		err := r.Access.Withdrawn(grant)
		if err != nil {
			r.Log.Warn().
				Err(err).
				Str("kind", string(grant.Peer.Kind)).
				Str("name", grant.Peer.Name).
				Msg("closing a connection")
		}
		return err != nil
	})
}
