package x509

import (
	"bytes"
	"crypto"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"example.org/muster/internal/base/atomicfile"
)

const cacheHeader = "muster verified certificates 1\n"

type cacheEntry = [sha256.Size]byte

// A cache is a [pki.Cache] that is stored in a file. The file is the header followed
// by sorted entries. Each entry is a MAC under a key derived from the client's private
// key, so anyone else who can write the file can only cause cache misses.
type cache struct {
	path string
	key  []byte
	// stored reads the file once. It returns false if the file is not a cache of this
	// version, and such a file is never overwritten.
	stored func() ([]cacheEntry, bool)

	mu      sync.Mutex
	seen    map[cacheEntry]struct{}
	changed bool
}

func newCache(path string, own crypto.Signer) (*cache, error) {
	der, err := x509.MarshalPKCS8PrivateKey(own)
	if err != nil {
		return nil, err
	}
	key := sha256.Sum256(append([]byte(cacheHeader), der...))
	return &cache{
		path:   path,
		key:    key[:],
		seen:   map[cacheEntry]struct{}{},
		stored: sync.OnceValues(func() ([]cacheEntry, bool) { return readCache(path) }),
	}, nil
}

func readCache(path string) (entries []cacheEntry, recognized bool) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > int64(len(cacheHeader)+maxCached*sha256.Size) {
		return nil, errors.Is(err, fs.ErrNotExist)
	}
	data, _ := os.ReadFile(path) // An unreadable file has no header.
	data, recognized = bytes.CutPrefix(data, []byte(cacheHeader))
	if !recognized {
		return nil, false
	}
	entries = make([]cacheEntry, len(data)/sha256.Size)
	for i := range entries {
		copy(entries[i][:], data[i*sha256.Size:])
	}
	return entries, true
}

func compareEntries(a, b cacheEntry) int { return bytes.Compare(a[:], b[:]) }

func (c *cache) entry(key [sha256.Size]byte) (e cacheEntry) {
	mac := hmac.New(sha256.New, c.key)
	mac.Write(key[:])
	mac.Sum(e[:0])
	return e
}

func (c *cache) Has(key [sha256.Size]byte) bool {
	stored, _ := c.stored()
	e := c.entry(key)
	_, found := slices.BinarySearchFunc(stored, e, compareEntries)
	if found {
		c.markUsed(e, false)
	}
	return found
}

func (c *cache) Add(key [sha256.Size]byte) { c.markUsed(c.entry(key), true) }

func (c *cache) markUsed(e cacheEntry, isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.seen) < maxCached {
		c.seen[e], c.changed = struct{}{}, c.changed || isNew
	}
}

// save writes the file if entries were added. If the file would be too large, it keeps
// only the entries that this process used. If two processes save at once, the new
// entries of one are lost until its next run.
func (c *cache) save() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.changed {
		return nil
	}
	stored, recognized := c.stored()
	if !recognized {
		return nil
	}
	sorted := func(entries []cacheEntry) []cacheEntry {
		slices.SortFunc(entries, compareEntries)
		return slices.Compact(entries)
	}
	entries := sorted(slices.AppendSeq(slices.Clone(stored), maps.Keys(c.seen)))
	if len(entries) > maxCached {
		entries = sorted(slices.Collect(maps.Keys(c.seen)))
	}
	data := []byte(cacheHeader)
	for _, e := range entries {
		data = append(data, e[:]...)
	}
	if err := os.MkdirAll(filepath.Dir(c.path), 0o700); err != nil {
		return err
	}
	c.changed = false
	return atomicfile.Write(c.path, data, 0o600)
}
