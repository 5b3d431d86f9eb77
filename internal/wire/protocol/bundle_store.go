package protocol

import (
	"crypto/sha256"
	"time"

	"example.org/muster/filter"
)

// The questions that a caller asks about bundles.
const (
	// OpListBundles lists the bundles that the broker keeps, without their content.
	OpListBundles Op[BundleListQuery, BundleList] = "bundles-list"
	// OpStageBundle stores a bundle for nodes to fetch. That takes no serial: the first node that
	// fetches a bundle in order to install it gives it its serial.
	OpStageBundle Op[StagedBundle, None] = "bundles-stage"
	// OpEndBundlePush says that a push is over, and makes its bundle current if it has a release.
	OpEndBundlePush Op[BundlePushEnd, None] = "bundles-end"
	// OpReadBundle returns a packed bundle.
	OpReadBundle Op[BundleReadQuery, []byte] = "bundles-read"
)

// MaxBundleScopes bounds the scopes for which one serial can be released.
const MaxBundleScopes = 16

// LastBundleSerial returns the highest serial that a push may have at a time. No honest fleet comes
// near it. Because it keeps rising, a node or a broker that lies about its serial cannot use up
// the serials.
func LastBundleSerial(now time.Time) uint64 { return uint64(max(now.Unix(), 0)) }

// A BundleListQuery may name nodes, to learn which bundle each should have.
type BundleListQuery struct {
	Nodes []string `json:"nodes,omitempty"`
	// Before, unless zero, asks which they should have had before that serial.
	Before uint64 `json:"before,omitempty"`
}

// A BundleList is the broker's word, and is not signed.
type BundleList struct {
	// Bundles is in the order of the serials. The broker always keeps the highest.
	Bundles []KeptBundle `json:"bundles,omitempty"`
	// Due gives, for each named node, the serial of the latest bundle that is meant for it, and that
	// is released or that some node has.
	Due map[string]uint64 `json:"due,omitempty"`
}

// A KeptBundle is a bundle that a node has fetched in order to install it.
type KeptBundle struct {
	// Header holds the [BundleHeader] of the push that took the serial.
	Header Signed `json:"header"`
	// Owned is true if the asking caller made that push. No other caller can release the bundle.
	Owned bool `json:"owned,omitempty"`
	// Released holds the scopes for which it has been released, and Current those of them for which
	// no later bundle has.
	Released []BundleScope `json:"released,omitempty"`
	Current  []BundleScope `json:"current,omitempty"`
}

// A BundleScope is the nodes that a bundle is for.
type BundleScope struct {
	Collective string      `json:"collective"`
	Filter     filter.Spec `json:"filter,omitzero"`
}

// Scope returns the nodes that the header's bundle is for.
func (h *BundleHeader) Scope() BundleScope { return BundleScope{h.Collective, h.Filter} }

// Equal reports whether two scopes are written alike.
func (s BundleScope) Equal(other BundleScope) bool {
	own, _ := marshal(s) // Strings always encode.
	others, _ := marshal(other)
	return string(own) == string(others)
}

// A StagedBundle is a signed header with its packed content.
type StagedBundle struct {
	Header  Signed `json:"header"`
	Content []byte `json:"content"`
	// Keep is for how many milliseconds a node may yet be told to install it.
	Keep int64 `json:"keep,omitempty"`
}

// A BundlePushEnd ends the push of a bundle.
type BundlePushEnd struct {
	BundleID
	// Release is nil unless every connected target has taken the bundle.
	Release *CurrentBundle `json:"release,omitempty"`
}

// A BundleReadQuery names a kept bundle, or by its header's digest a staged one.
type BundleReadQuery struct {
	BundleID
	Header Digest `json:"header,omitzero"`
	// Proof is the [BundleProof] of the staged header's base.
	Proof Digest `json:"proof,omitzero"`
}

// BundleProof shows that a reader holds a packed bundle, whose digest alone is no secret. reader is
// the name with which the caller has logged in to the broker.
func BundleProof(reader string, packed []byte) Digest {
	sum := sha256.New()
	sum.Write(appendFields([]byte("muster/1 bundle reader\x00"), []byte(reader)))
	sum.Write(packed)
	return Digest(sum.Sum(nil))
}
