// Package registrar is a broker's side of enrolment and revocation: it keeps
// join tokens, signs nodes' certificates, and spreads the revocation lists. All
// that it knows is in the shared store, so every broker of a cluster agrees.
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
	Gate   *access.Gate
	// Store is not yet open.
	Store *store.Store
	// InRoster reports whether a node of that identity has ever registered.
	InRoster func(identity string) bool
	// Connections returns the grants of this broker's connections.
	Connections func() []access.Grant
	// DisconnectIf closes those of them that match.
	DisconnectIf func(func(access.Grant) bool) (closed int)
	// Notify publishes on protocol.Notices.
	Notify func(protocol.Notice)
}

// A Registrar is safe for concurrent use.
type Registrar struct {
	Options
	ca *pki.Authority // The node CA, or nil if this broker lacks its key.

	tokens  *store.Bucket[token]
	holders *store.Bucket[holder]
	shared  *store.Bucket[storedLists]

	joins   *rate.Limiter
	joining sync.Mutex

	merging sync.Mutex
	lists   atomic.Pointer[lists]
}

const (
	joinsPerSecond = 50
	// sweepInterval is how soon a revocation at another broker takes effect here.
	sweepInterval = 2 * time.Second
	tidyInterval  = time.Hour
)

// New reads the node CA's key, if there is one, and the revocations last known.
func New(opts Options) (*Registrar, error) {
	r := &Registrar{Options: opts, joins: rate.NewLimiter(joinsPerSecond, joinsPerSecond)}
	r.tokens = store.Declare[token](r.Store, store.Spec{Name: "tokens", Format: 1})
	r.holders = store.Declare[holder](r.Store, store.Spec{Name: "holders", Format: 1})
	r.shared = store.Declare[storedLists](r.Store, store.Spec{Name: "revocations", Format: 1})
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
	callerCAs, err := r.Gate.Trust().Authorities(pki.Caller)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(callerCAs, func(ca *x509.Certificate) bool { return ca.Equal(r.ca.Cert) || r.ca.Cert.CheckSignatureFrom(ca) == nil }) {
		return nil, fmt.Errorf("%s: this key could also make callers, and so must not be on a broker", r.Config.Source(config.BrokerNodeCAKey))
	}
	r.Gate.AllowJoining(r.isToken)
	return r, nil
}

// Register adds the registrar's questions to mux.
func (r *Registrar) Register(mux *bus.Mux) {
	const tiny, withLists = 16 << 10, 2 * protocol.MaxRevocations
	bus.Handle(mux, protocol.KindJoiner, protocol.OpJoin, tiny, r.join)
	bus.Handle(mux, protocol.KindNode, protocol.OpRenew, tiny, r.renew)
	bus.Handle(mux, protocol.KindNode, protocol.OpRevocations, withLists, r.exchange)
	forAdmins(r, mux, protocol.OpRevocations, withLists, r.exchange)
	forAdmins(r, mux, protocol.OpTokenCreate, 2*protocol.MaxBundle, r.createToken)
	forAdmins(r, mux, protocol.OpTokenList, tiny, r.listTokens)
	forAdmins(r, mux, protocol.OpTokenDelete, tiny, r.deleteToken)
	forAdmins(r, mux, protocol.OpCertAdd, tiny, r.addCaller)
	forAdmins(r, mux, protocol.OpCertList, tiny, r.listHolders)
	forAdmins(r, mux, protocol.OpCertRevoke, withLists, r.revoke)
}

func forAdmins[Q, A any](r *Registrar, mux *bus.Mux, op protocol.Op[Q, A], limit int, serve func(context.Context, protocol.Peer, Q) (A, error)) {
	bus.Handle(mux, protocol.KindCaller, op, limit, func(ctx context.Context, from protocol.Peer, question Q) (answer A, err error) {
		if !r.Gate.Admin(from.Name) {
			r.Log.Warn().Str("by", from.Name).Str("question", string(op)).Msg("refused a caller who is not an administrator")
			return answer, refusal(protocol.CodeForbidden, "only an administrator may do this, and %s is not one (broker.admins)", from.Name)
		}
		return serve(ctx, from, question)
	})
}

func refusal(code protocol.Code, format string, args ...any) error {
	return &protocol.Refusal{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (r *Registrar) needCA() error {
	if r.ca == nil {
		return refusal("", "this broker does not hold the node CA's key (broker.node_ca_key); with a site's own CA, issue and revoke there")
	}
	return nil
}

// Run follows the store and closes withdrawn connections until ctx ends.
func (r *Registrar) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	// Each has its own clock, so that a store that hangs delays no disconnection.
	wg.Go(func() { every(ctx, sweepInterval, r.sweep) })
	wg.Go(func() { every(ctx, tidyInterval, func() { r.dropExpiredTokens(ctx) }) })
	var last string
	every(ctx, sweepInterval, func() {
		ctx, cancel := context.WithTimeout(ctx, sweepInterval)
		defer cancel()
		switch err := r.sync(ctx); {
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

func (r *Registrar) sweep() {
	r.DisconnectIf(func(grant access.Grant) bool {
		err := r.Gate.Withdrawn(grant)
		if err != nil {
			r.Log.Warn().Err(err).Str("kind", string(grant.Peer.Kind)).Str("name", grant.Peer.Name).Msg("closing a connection")
		}
		return err != nil
	})
}
