package protocol

import (
	"context"
	"errors"
	"fmt"

	"example.org/muster/filter"
	"example.org/muster/security"
)

// The questions that a node asks about bundles.
const (
	// OpCurrentBundles lists the bundles that a node may have missed. The node trusts nothing in
	// the answer that is not signed.
	OpCurrentBundles Op[CurrentBundlesQuery, CurrentBundles] = "bundles-current"
	// OpFetchBundle returns the chunk of a packed bundle at an offset.
	OpFetchBundle Op[BundleChunkQuery, []byte] = "bundles-fetch"
	// OpFetchBundleDelta returns what makes a packed bundle from one that the node has. The answer is
	// empty if the broker lacks that one, or if the delta is larger than [ChunkSize].
	OpFetchBundleDelta Op[BundleDeltaQuery, []byte] = "bundles-delta"
)

const (
	// BundleVersion is the version of a [BundleHeader] and of a [BundleRelease].
	BundleVersion = 1
	// MaxBundleSize bounds a packed bundle. It is not compressed, so this bounds its files too.
	MaxBundleSize = 16 << 20
	// MaxBundleSerial is the largest number that every reader of JSON holds exactly.
	MaxBundleSerial = 1<<53 - 1
	// MaxBundleHeader bounds the payload of a header.
	MaxBundleHeader = 512 << 10
	// MaxCurrentBundles bounds the list in [CurrentBundles].
	MaxCurrentBundles = 256
)

const (
	domainBundle        domain = "muster/1 bundle\x00"
	domainBundleRelease domain = "muster/1 bundle release\x00"
)

// A BundleID names a bundle by its serial and the digest of its packed content. The zero value
// stands for a node's own files.
type BundleID struct {
	Serial uint64 `json:"serial"`
	Digest Digest `json:"digest,omitzero"`
}

func (id BundleID) String() string {
	if id.Serial == 0 {
		return "the node's own files"
	}
	return fmt.Sprintf("bundle %d (%.12s)", id.Serial, id.Digest)
}

// A BundleHeader is what a pusher signs, and what approvers approve.
type BundleHeader struct {
	Version int    `json:"version"`
	Signer  string `json:"signer"`
	// SignerKey is not part of the header. Verifying sets it, as [Signatory.Key].
	SignerKey string `json:"-"`
	BundleID
	// Size is that of the packed content.
	Size int64 `json:"size"`
	// Base is the latest bundle that the pusher saw on the targets. A node that has a later one
	// refuses the push.
	Base BundleID `json:"base,omitzero"`
	// Collective and Filter say which nodes the bundle is for. No other node takes it.
	Collective string      `json:"collective"`
	Filter     filter.Spec `json:"filter,omitzero"`
	Issued     Millis      `json:"issued"`
	// Reason is the push's reason. A node that catches up shows it to a rule that requires one.
	Reason string `json:"reason,omitempty"`
}

// SignBundle fills in the header's version and signer, and signs it.
func SignBundle(ctx context.Context, signer security.Signer, h BundleHeader) (Signed, error) {
	h.Version, h.Signer = BundleVersion, signer.Name()
	if err := h.validate(); err != nil {
		return Signed{}, err
	}
	return sign(ctx, signer, domainBundle, h)
}

// DecodeBundleHeader parses a signed header's payload. It verifies nothing.
func DecodeBundleHeader(payload []byte) (h BundleHeader, err error) {
	if len(payload) > MaxBundleHeader {
		return h, errors.New("the bundle's header is larger than the limit of 512 KiB")
	}
	if err := decodeStrict("bundle's header", payload, &h); err != nil {
		return h, err
	}
	return h, h.validate()
}

// OpenBundleHeader parses a header, and verifies its signer's signature.
func OpenBundleHeader(s Signed, callers security.Verifier) (BundleHeader, error) {
	h, err := DecodeBundleHeader(s.Payload)
	if err != nil {
		return h, err
	}
	signer, err := VerifySignatory(callers, h.Signer, domainBundle.message(s.Payload), s.Signature)
	h.SignerKey = signer.Key
	if err != nil {
		return h, fmt.Errorf("the bundle's signature could not be verified: %w", err)
	}
	return h, nil
}

func (h *BundleHeader) validate() error {
	switch {
	case h.Version != BundleVersion:
		return fmt.Errorf("the bundle's header has version %d, and this release knows version %d", h.Version, BundleVersion)
	case !ValidCaller(h.Signer):
		return fmt.Errorf("the bundle's signer %.80q is not a caller id", h.Signer)
	case h.Serial <= h.Base.Serial || h.Serial > MaxBundleSerial:
		return fmt.Errorf("a bundle that was made from serial %d cannot have the serial %d", h.Base.Serial, h.Serial)
	case h.Size <= 0 || h.Size > MaxBundleSize:
		return fmt.Errorf("the bundle has %d bytes, and the limit is %d MiB", h.Size, MaxBundleSize>>20)
	case !ValidName(h.Collective):
		return fmt.Errorf("%.80q is not a collective's name", h.Collective)
	}
	return CheckReason(h.Reason)
}

// A BundleRelease is a pusher's statement that a push has succeeded, so that every node which the
// header's collective and filter select may take the bundle without being called. A push that was
// limited to some of those nodes, or that one of them undid, has none.
type BundleRelease struct {
	Version int `json:"version"`
	// Header is the digest of the signed header's payload.
	Header Digest `json:"header"`
	Issued Millis `json:"issued"`
}

// A CurrentBundle is what a broker keeps of a push that has succeeded, besides its content.
type CurrentBundle struct {
	// Header holds a [BundleHeader], and Release a [BundleRelease] by the same signer.
	Header  Signed `json:"header"`
	Release Signed `json:"release"`
	// Proposal is that of the call which installed the bundle, with its approvals, if it had one. That
	// call must have had no inputs but the header and its signature.
	Proposal *ProposalRef `json:"proposal,omitempty"`
	// Rejections is what [ProposalStatus.Rejections] held at the release. The broker sets it.
	Rejections [][]byte `json:"rejections,omitempty"`
}

// ReleaseBundle signs the release of a header that signer has signed.
func ReleaseBundle(ctx context.Context, signer security.Signer, header Signed, at Millis) (CurrentBundle, error) {
	release := BundleRelease{Version: BundleVersion, Header: Sum(header.Payload), Issued: at}
	signed, err := sign(ctx, signer, domainBundleRelease, release)
	return CurrentBundle{Header: header, Release: signed}, err
}

// Open verifies the header and its release, but not the proposal.
func (b CurrentBundle) Open(callers security.Verifier) (BundleHeader, error) {
	h, err := OpenBundleHeader(b.Header, callers)
	if err != nil {
		return h, err
	}
	signer, err := VerifySignatory(callers, h.Signer, domainBundleRelease.message(b.Release.Payload), b.Release.Signature)
	if err == nil && signer.Key != h.SignerKey {
		err = errors.New("another key signed the release")
	}
	if err != nil {
		return h, fmt.Errorf("its signer has not released it: %w", err)
	}
	var release BundleRelease
	if err := decodeStrict("bundle's release", b.Release.Payload, &release); err != nil {
		return h, err
	}
	if release.Version != BundleVersion || release.Header != Sum(b.Header.Payload) {
		return h, errors.New("its signer has not released it: the release is for another bundle")
	}
	return h, nil
}

// A CurrentBundlesQuery asks for the released bundles whose serials are above After. The broker
// leaves out those that it knows are not for the asking node.
type CurrentBundlesQuery struct {
	After uint64 `json:"after,omitempty"`
}

// CurrentBundles answers a CurrentBundlesQuery. It also has bundles that later ones have replaced,
// because a node may need an earlier one to trust the signer of the latest.
type CurrentBundles struct {
	Bundles []CurrentBundle `json:"bundles,omitempty"`
}

// A BundleChunkQuery names a chunk of a packed bundle. Offset is a multiple of [ChunkSize].
type BundleChunkQuery struct {
	BundleID
	// Header is the digest of the signed header's payload.
	Header Digest `json:"header,omitzero"`
	Offset int64  `json:"offset"`
	// Installing is true if the node's policy has allowed a call that installs the bundle. It is
	// false for a call with noop, and for a node that is catching up.
	Installing bool `json:"installing,omitempty"`
}

// A BundleDeltaQuery names a bundle as the query for its first chunk does, and has the same effects.
type BundleDeltaQuery struct {
	BundleChunkQuery
	// Base is the bundle that the node has.
	Base BundleID `json:"base"`
}

// A BundleStatus says which bundle a node has.
type BundleStatus struct {
	// BundleID names the bundle that was confirmed last.
	BundleID
	Signer string `json:"signer,omitempty"`
	// Installed is when the node took it.
	Installed Millis `json:"installed,omitempty"`
	// Highest is the highest serial that the node has installed, also if it has undone that. A push
	// needs a higher one.
	Highest uint64 `json:"highest,omitempty"`
	// Behind says why the node lacks a later bundle: it undid it, was reset, or cannot take it.
	Behind string `json:"behind,omitempty"`
}

// MaxBundleBehind bounds BundleStatus.Behind, in characters.
const MaxBundleBehind = 1024
