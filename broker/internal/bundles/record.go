package bundles

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"sync"

	"example.org/muster/broker/internal/store"
	"example.org/muster/filter"
	"example.org/muster/internal/wire/protocol"
)

// A record is a kept bundle as it is stored. Its content is under [contentKey].
type record struct {
	// Header is that of the push that claimed the serial, and Owner the caller who staged it.
	Header  protocol.Signed `json:"header"`
	Owner   string          `json:"owner"`
	Claimed protocol.Millis `json:"claimed"`
	Ended   bool            `json:"ended,omitempty"`
	// Releases has one entry for each scope. Their headers name the same bundle as Header.
	Releases []protocol.CurrentBundle `json:"releases,omitempty"`
}

func recordKey(serial uint64) string { return strconv.FormatUint(serial, 10) }

func contentKey(id protocol.BundleID) string {
	return "kept." + recordKey(id.Serial) + "-" + id.Digest.String()
}

// A header is a decoded header with its parsed filter. The broker verifies no signature.
type header struct {
	protocol.BundleHeader
	filter *filter.Filter
}

func parseHeader(signed protocol.Signed) (h header, err error) {
	h.BundleHeader, err = protocol.DecodeBundleHeader(signed.Payload)
	if err == nil {
		h.filter, err = filter.Parse(h.Filter)
	}
	return h, err
}

func (s *Service) selects(h header, node string) bool {
	return s.Roster.Selects(node, h.Collective, h.filter)
}

// A kept is a parsed record. It never changes.
type kept struct {
	record
	header
	revision   uint64
	recordSize int64
	// released holds the headers of Releases.
	released []header
}

func parseRecord(e store.Entry[record]) (k *kept, err error) {
	k = &kept{record: e.Value, revision: e.Revision, released: make([]header, len(e.Value.Releases))}
	encoded, _ := json.Marshal(k.record) // It was decoded from JSON.
	k.recordSize = int64(len(encoded))
	k.header, err = parseHeader(k.Header)
	for i := 0; err == nil && i < len(k.Releases); i++ {
		k.released[i], err = parseHeader(k.Releases[i].Header)
	}
	return k, err
}

// isFor reports whether the push that claimed the serial, or one that released the bundle, was for a node.
func (s *Service) isFor(k *kept, node string) bool {
	return s.selects(k.header, node) || s.isReleasedFor(k, node)
}

func (s *Service) isReleasedFor(k *kept, node string) bool {
	return slices.ContainsFunc(k.released, func(h header) bool { return s.selects(h, node) })
}

// find returns the bundle with a serial, or nil. all is in the order of the serials.
func find(all []*kept, serial uint64) *kept {
	i, found := search(all, serial)
	if !found {
		return nil
	}
	return all[i]
}

func search(all []*kept, serial uint64) (int, bool) {
	return slices.BinarySearchFunc(all, serial, func(k *kept, serial uint64) int { return cmp.Compare(k.Serial, serial) })
}

// currentScopes returns the scopes for which each serial is the latest to have been released.
func currentScopes(all []*kept) map[uint64][]protocol.BundleScope {
	var seen []protocol.BundleScope
	current := map[uint64][]protocol.BundleScope{}
	for _, k := range slices.Backward(all) {
		for _, h := range k.released {
			if !slices.ContainsFunc(seen, h.Scope().Equal) {
				seen = append(seen, h.Scope())
				current[k.Serial] = append(current[k.Serial], h.Scope())
			}
		}
	}
	return current
}

// An index is the copy of the records in memory. A whole fleet asks for them when it connects.
type index struct {
	loaded chan struct{} // Closed once the stored records have been read.

	mu     sync.Mutex
	sorted []*kept // It is replaced, never changed.
}

func (x *index) isLoaded() bool {
	select {
	case <-x.loaded:
		return true
	default:
		return false
	}
}

func (x *index) all() []*kept {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.sorted
}

// apply takes in a write or a deletion, unless a later one is known. It reports whether that added
// a release. A record that this release cannot parse is left out.
func (x *index) apply(e store.Entry[record]) (serial uint64, released bool) {
	serial, _ = strconv.ParseUint(e.Key, 10, 64) // Any other key matches no record.
	x.mu.Lock()
	defer x.mu.Unlock()
	i, found := search(x.sorted, serial)
	if found && x.sorted[i].revision >= e.Revision {
		return serial, false
	}
	end, releases := i, 0
	if found {
		end, releases = i+1, len(x.sorted[i].Releases)
	}
	var replacement []*kept
	if k, err := parseRecord(e); err == nil && !e.Deleted {
		replacement = []*kept{k}
	}
	x.sorted = slices.Concat(x.sorted[:i], replacement, x.sorted[end:])
	return serial, len(e.Value.Releases) > releases
}
