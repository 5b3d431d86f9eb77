// Package bundles stores the signed bundles that callers push, and serves them to nodes.
//
// The broker knows no policy, so it cannot tell who may push. It takes a node's word for that:
//
//  1. Any caller can stage a bundle, in a space of its own. That affects nobody else.
//  2. A node fetches a staged bundle to install it only once its policy has allowed the call. The
//     first such fetch claims the serial, and the broker keeps the bundle from then on. A rival
//     with the same serial is refused to every node.
//  3. The caller who staged it ends the push, with a signed release if it succeeded. Nodes that
//     missed the push are then offered the bundle, and verify the release for themselves.
package bundles

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/broker/internal/readcache"
	"example.org/muster/broker/internal/store"
	"example.org/muster/filter"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
)

// A Roster says what the nodes have registered.
type Roster interface {
	Selects(identity, collective string, f *filter.Filter) bool
	BundlesInUse() map[protocol.BundleID]bool
}

// Options configure a Service.
type Options struct {
	Store  *store.Store
	Roster Roster
	Log    zerolog.Logger
	// ReadsAll reports whether a caller may read every bundle's content.
	ReadsAll func(caller string) bool
	// CheckProposal returns an error unless the proposal with an id is open, and else its rejections.
	CheckProposal func(ctx context.Context, id string) (rejections [][]byte, err error)
	// Released is called when this broker learns that a bundle has been released. It must not block.
	Released func(serial uint64)
}

// A Service is safe for concurrent use.
type Service struct {
	Options
	// records holds the kept bundles by serial, and stagings the staged ones by their headers' digests.
	records  *store.Bucket[record]
	stagings *store.Bucket[staging]
	contents *store.Bucket[[]byte]
	cache    readcache.Cache
	deltas   readcache.Cache
	index    index

	staging, claiming sync.Mutex
}

// Serve declares the bundles' buckets, and registers their handlers. See also [Service.Run] and
// [Service.Sweep].
func Serve(m *bus.Mux, opts Options) *Service {
	s := &Service{
		Options:  opts,
		records:  store.Declare[record](opts.Store, store.Spec{Name: "bundles", Format: 1}),
		stagings: store.Declare[staging](opts.Store, store.Spec{Name: "stagedbundles", Format: 1}),
		contents: store.Declare[[]byte](opts.Store, store.Spec{Name: "bundlecontents", Format: 1}),
		cache:    readcache.Cache{Limit: cachedContents},
		deltas:   readcache.Cache{Limit: cachedDeltas},
		index:    index{loaded: make(chan struct{})},
	}
	const maxNameList, maxRelease = 32 << 20, 4 << 20
	bus.Handle(m, protocol.KindCaller, protocol.OpListBundles, maxNameList, s.list)
	bus.Handle(m, protocol.KindCaller, protocol.OpStageBundle, protocol.MaxBundleSize*3/2, s.stage)
	bus.Handle(m, protocol.KindCaller, protocol.OpEndBundlePush, maxRelease, s.endPush)
	bus.Handle(m, protocol.KindCaller, protocol.OpReadBundle, bus.SmallQuestion, s.read)
	bus.Handle(m, protocol.KindNode, protocol.OpCurrentBundles, bus.SmallQuestion, s.Current)
	bus.HandleBulk(m, protocol.KindNode, protocol.OpFetchBundle, bus.SmallQuestion, s.fetch)
	bus.Handle(m, protocol.KindNode, protocol.OpFetchBundleDelta, bus.SmallQuestion, s.fetchDelta)
	return s
}

// Run keeps the copy of the records in memory up to date, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	markLoaded := sync.OnceFunc(func() { close(s.index.loaded) })
	s.records.Watch(ctx, "*", s.learn, func(err error) {
		if err == nil {
			markLoaded()
		}
	})
}

// learn adds a written or deleted record to the copy in memory.
func (s *Service) learn(e store.Entry[record]) {
	serial, released := s.index.apply(e)
	if released && s.index.isLoaded() {
		s.Released(serial)
	}
}

// known returns the kept bundles from memory, in the order of their serials. In a cluster they may
// be a moment out of date.
func (s *Service) known(ctx context.Context) ([]*kept, error) {
	if s.index.isLoaded() {
		return s.index.all(), nil
	}
	if err := s.Store.Check(); err != nil {
		return nil, err
	}
	select {
	case <-s.index.loaded:
		return s.index.all(), nil
	case <-ctx.Done():
	case <-time.After(2 * time.Second):
	}
	return nil, &protocol.Refusal{Code: protocol.CodeNoStore, Message: "the broker is still reading its bundles"}
}

// stored is known, with every write that has returned on any broker.
func (s *Service) stored(ctx context.Context) ([]*kept, error) {
	if !s.Store.Clustered() {
		return s.known(ctx) // This broker learns each of its own writes at once.
	}
	entries, err := s.records.List(ctx, "*")
	for _, e := range entries {
		s.learn(e)
	}
	return s.index.all(), err
}

func notFound(message string) error {
	return &protocol.Refusal{Code: protocol.CodeNotFound, Message: message}
}
