package caller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/bus"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/transport"
	"example.org/muster/security"
)

// SignBundle implements [transport.BundleStore].
func (c *Caller) SignBundle(ctx context.Context, h protocol.BundleHeader) (protocol.Signed, error) {
	return protocol.SignBundle(ctx, c.provider, h)
}

// ReleaseBundle implements [transport.BundleStore].
func (c *Caller) ReleaseBundle(ctx context.Context, header protocol.Signed) (protocol.CurrentBundle, error) {
	return protocol.ReleaseBundle(ctx, c.provider, header, protocol.At(time.Now()))
}

// VerifyBundle implements [transport.BundleStore].
func (c *Caller) VerifyBundle(header protocol.Signed) error {
	callers, err := trust.Callers(c.provider)
	if err != nil {
		return err
	}
	h, err := protocol.OpenBundleHeader(header, callers)
	if past, ok := callers.(security.PastVerifier); ok && err != nil {
		_, err = protocol.OpenBundleHeader(header, past.Since(h.Issued.Time()))
	}
	return err
}

// Bundles implements [transport.BundleStore]. Every caller may ask, so only a broker that does not
// know the question forbids it.
func (c *Caller) Bundles(ctx context.Context, q protocol.BundleListQuery) (protocol.BundleList, error) {
	list, err := Ask(ctx, c, protocol.OpListBundles, q)
	switch {
	case errors.Is(err, bus.ErrStockServer):
		err = fmt.Errorf("%w: it is a stock NATS server, and bundles need mcod broker", transport.ErrNoBundles)
	case protocol.IsRefusal(err, protocol.CodeForbidden):
		err = fmt.Errorf("%w: the broker runs an earlier release; upgrade the brokers", transport.ErrNoBundles)
	}
	return list, err
}

// StageBundle implements [transport.BundleStore].
func (c *Caller) StageBundle(ctx context.Context, b protocol.StagedBundle) error {
	_, err := Ask(ctx, c, protocol.OpStageBundle, b)
	return err
}

// EndBundlePush implements [transport.BundleStore].
func (c *Caller) EndBundlePush(ctx context.Context, end protocol.BundlePushEnd) error {
	_, err := Ask(ctx, c, protocol.OpEndBundlePush, end)
	return err
}

// ReadBundle implements [transport.BundleStore].
func (c *Caller) ReadBundle(ctx context.Context, q protocol.BundleReadQuery, base []byte) ([]byte, error) {
	if base != nil {
		q.Proof = protocol.BundleProof(c.inbox, base)
	}
	packed, err := Ask(ctx, c, protocol.OpReadBundle, q)
	if err == nil && protocol.Sum(packed) != q.Digest {
		return nil, fmt.Errorf("the broker sent other content than that of %v", q.BundleID)
	}
	return packed, err
}
