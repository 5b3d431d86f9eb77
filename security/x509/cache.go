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

// A cache is a [pki.Cache] that outlives the process. Its file is the header,
// then sorted entries. Each is a MAC under a key derived from the client's
// private key, so whoever else can write the file can only cause misses.
type cache struct {
	path string
	key  []byte
	// stored reads the file once. It reports false for one that is not a cache
	// of this version, which is left alone.
	stored func() ([]cacheEntry, bool)

	mu    sync.Mutex
	seen  map[cacheEntry]struct{}
	grown bool
}

func newCache(path string, own crypto.Signer) (*cache, error) {
	der, err := x509.MarshalPKCS8PrivateKey(own)
	if err != nil {
		return nil, err
	}
	key := sha256.Sum256(append([]byte(cacheHeader), der...))
	return &cache{path: path, key: key[:], seen: map[cacheEntry]struct{}{}, stored: sync.OnceValues(func() ([]cacheEntry, bool) { return readCache(path) })}, nil
}

func readCache(path string) (entries []cacheEntry, ours bool) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > int64(len(cacheHeader)+maxRemembered*sha256.Size) {
		return nil, errors.Is(err, fs.ErrNotExist)
	}
	data, _ := os.ReadFile(path) // An unreadable file has no header.
	if data, ours = bytes.CutPrefix(data, []byte(cacheHeader)); !ours {
		return nil, false
	}
	entries = make([]cacheEntry, len(data)/sha256.Size)
	for i := range entries {
		copy(entries[i][:], data[i*sha256.Size:])
	}
	return entries, true
}

func compareEntries(a, b cacheEntry) int { return bytes.Compare(a[:], b[:]) }

func (c *cache) entry(fact [sha256.Size]byte) (e cacheEntry) {
	mac := hmac.New(sha256.New, c.key)
	mac.Write(fact[:])
	mac.Sum(e[:0])
	return e
}

func (c *cache) Has(fact [sha256.Size]byte) bool {
	stored, _ := c.stored()
	e := c.entry(fact)
	_, found := slices.BinarySearchFunc(stored, e, compareEntries)
	if found {
		c.note(e, false)
	}
	return found
}

func (c *cache) Add(fact [sha256.Size]byte) { c.note(c.entry(fact), true) }

func (c *cache) note(e cacheEntry, isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.seen) < maxRemembered {
		c.seen[e], c.grown = struct{}{}, c.grown || isNew
	}
}

// save writes the file if there is news. A full one starts again with what this
// process saw. Of two that save at once, one's news is lost until its next run.
func (c *cache) save() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.grown {
		return nil
	}
	stored, ours := c.stored()
	if !ours {
		return nil
	}
	sorted := func(entries []cacheEntry) []cacheEntry {
		slices.SortFunc(entries, compareEntries)
		return slices.Compact(entries)
	}
	entries := sorted(slices.AppendSeq(slices.Clone(stored), maps.Keys(c.seen)))
	if len(entries) > maxRemembered {
		entries = sorted(slices.Collect(maps.Keys(c.seen)))
	}
	data := []byte(cacheHeader)
	for _, e := range entries {
		data = append(data, e[:]...)
	}
	if err := os.MkdirAll(filepath.Dir(c.path), 0o700); err != nil {
		return err
	}
	c.grown = false
	return atomicfile.Write(c.path, data, 0o600)
}
