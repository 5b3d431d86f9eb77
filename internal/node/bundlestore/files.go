package bundlestore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/bundle"
	"example.org/muster/internal/wire/protocol"
)

const packedExtension = ".bundle"

// Dir returns the directory of a bundle's files.
func (s Store) Dir(serial uint64) string { return filepath.Join(s.dir, strconv.FormatUint(serial, 10)) }

// Unpack makes the bundle's directory hold exactly its files. It shares those that are the same in
// the directory earlier, which may be empty.
func (s Store) Unpack(serial uint64, content bundle.Content, earlier string) error {
	err := os.Mkdir(s.dir, 0o700)
	if err == nil {
		err = atomicfile.SyncDir(filepath.Dir(s.dir))
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	dir := s.Dir(serial)
	if content.IsWrittenIn(dir) {
		return nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return content.WriteBeside(dir, earlier)
}

// Keep stores a packed bundle, and syncs it. The next [Store.Save] makes its name durable.
func (s Store) Keep(serial uint64, packed []byte) error {
	file, err := atomicfile.Create(s.dir, ".packed-")
	if err != nil {
		return err
	}
	defer file.Discard()
	if _, err := file.Write(packed); err != nil {
		return err
	}
	return file.Commit(s.Dir(serial) + packedExtension)
}

// Packed reads a stored bundle, and checks it against its digest. If the packed form is lost or
// damaged, the unpacked files stand in for it, provided that they have that digest.
func (s Store) Packed(id protocol.BundleID) ([]byte, error) {
	packed, err := s.readPacked(id)
	if err == nil {
		return packed, nil
	}
	content, readErr := bundle.Read(s.Dir(id.Serial))
	packed, packErr := content.Pack()
	if readErr != nil || packErr != nil || protocol.Sum(packed) != id.Digest {
		return nil, err
	}
	return packed, nil
}

func (s Store) readPacked(id protocol.BundleID) ([]byte, error) {
	path := s.Dir(id.Serial) + packedExtension
	packed, err := os.ReadFile(path)
	if err == nil && protocol.Sum(packed) != id.Digest {
		return nil, fmt.Errorf("%s is damaged: it does not match its digest", path)
	}
	return packed, err
}

// ApplyDelta returns what a delta makes from a stored bundle. It checks no digest.
func (s Store) ApplyDelta(base uint64, delta []byte, size int64) ([]byte, error) {
	file, err := os.Open(s.Dir(base) + packedExtension)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return bundle.ApplyDelta(file, delta, size)
}

// Content is Packed, unpacked in memory.
func (s Store) Content(id protocol.BundleID) (bundle.Content, error) {
	packed, err := s.Packed(id)
	if err != nil {
		return nil, err
	}
	return bundle.Unpack(packed)
}

// Prune removes the bundles that the state does not name, the files of all but the current and the
// pending one, and what a crash left. It keeps the files of the serials in inUse.
func (s Store) Prune(state State, inUse []uint64) error {
	entries, err := os.ReadDir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		name, isPacked := strings.CutSuffix(entry.Name(), packedExtension)
		serial, notSerial := strconv.ParseUint(name, 10, 64)
		isWanted := serial == state.Current.Serial || serial == state.Pending.Serial ||
			isPacked && serial == state.Previous.Serial || !isPacked && slices.Contains(inUse, serial)
		if notSerial == nil && !isWanted {
			err = errors.Join(err, os.RemoveAll(filepath.Join(s.dir, entry.Name())))
		}
	}
	atomicfile.RemoveAbandoned(s.dir, ".packed-")
	return err
}
