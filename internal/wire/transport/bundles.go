package transport

import (
	"context"
	"errors"

	"example.org/muster/internal/wire/protocol"
)

// ErrNoBundles is wrapped by the errors of a server that stores no bundles.
var ErrNoBundles = errors.New("this server keeps no bundles")

// BundleStore is the part of a [Broker] that concerns bundles. Call Bundles before the other methods
// that ask the broker: it fails with [ErrNoBundles] on a server that keeps none.
type BundleStore interface {
	// SignBundle signs a header as the caller.
	SignBundle(ctx context.Context, h protocol.BundleHeader) (protocol.Signed, error)
	// ReleaseBundle signs the release of a header that the caller has signed.
	ReleaseBundle(ctx context.Context, header protocol.Signed) (protocol.CurrentBundle, error)
	// VerifyBundle checks the signature of a stored header, whose certificate may have expired since.
	VerifyBundle(header protocol.Signed) error

	// Bundles lists the bundles that the broker keeps.
	Bundles(ctx context.Context, q protocol.BundleListQuery) (protocol.BundleList, error)
	// StageBundle stores a bundle for nodes to fetch.
	StageBundle(ctx context.Context, b protocol.StagedBundle) error
	// EndBundlePush says that a push is over.
	EndBundlePush(ctx context.Context, end protocol.BundlePushEnd) error
	// ReadBundle returns a packed bundle, which it has checked against its digest. base, unless nil,
	// is the packed bundle that a staged one replaces. It is not sent, but shows the right to read.
	ReadBundle(ctx context.Context, q protocol.BundleReadQuery, base []byte) ([]byte, error)
}
