package filetree

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// An archive carries a tree in one attachment:
//
//	"mustree", and the format's version as one byte
//	the length of the manifest, as four bytes in big-endian order
//	the manifest, as JSON
//	an EntrySet of the files whose contents follow
//	those contents, in the manifest's order
//
// The caller signs the manifest's digest, and the manifest has each file's digest. So a node
// can verify whichever parts it fetches.
const (
	archiveMagic   = "mustree"
	archiveVersion = 1
	headerSize     = len(archiveMagic) + 1 + 4
	// maxManifest allows for names that JSON escapes in full.
	maxManifest = 6*maxNames + 200*MaxEntries
)

// An EntrySet holds places in a manifest. Place i is bit i%8 of byte i/8.
type EntrySet []byte

// NewEntrySet returns a set with room for a manifest's entries, which holds those given.
func NewEntrySet(m Manifest, entries ...int) EntrySet {
	set := make(EntrySet, (len(m)+7)/8)
	for _, i := range entries {
		set[i/8] |= 1 << (i % 8)
	}
	return set
}

// Has reports whether the set holds a place.
func (s EntrySet) Has(i int) bool { return i/8 < len(s) && s[i/8]&(1<<(i%8)) != 0 }

// Add adds the places of another set for the same manifest.
func (s EntrySet) Add(other EntrySet) {
	for i := range min(len(s), len(other)) {
		s[i] |= other[i]
	}
}

func archiveHeader(manifest []byte, included EntrySet) []byte {
	header := append([]byte(archiveMagic), archiveVersion)
	header = binary.BigEndian.AppendUint32(header, uint32(len(manifest)))
	return append(append(header, manifest...), included...)
}

func digestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// An Archive is a tree that a node has been sent.
type Archive struct {
	Manifest Manifest
	from     io.ReaderAt
	offsets  map[int]int64
}

// ReadArchive reads the manifest of an archive, and checks it against its digest.
func ReadArchive(from io.ReaderAt, digest string) (*Archive, error) {
	r := io.NewSectionReader(from, 0, 2*MaxSize)
	header := make([]byte, headerSize)
	_, err := io.ReadFull(r, header)
	rest, isTree := bytes.CutPrefix(header, []byte(archiveMagic))
	switch {
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
		return nil, err
	case err != nil || !isTree:
		return nil, errors.New("the attachment is not a tree")
	case rest[0] != archiveVersion:
		return nil, fmt.Errorf("the tree has format %d, and this node reads format %d; upgrade it",
			rest[0], archiveVersion)
	}
	encoded, err := io.ReadAll(io.LimitReader(r, min(int64(binary.BigEndian.Uint32(rest[1:])), maxManifest)))
	if err != nil {
		return nil, err
	}
	if digestOf(encoded) != digest {
		return nil, errors.New("the tree from the broker is not the one that the caller signed")
	}
	a := &Archive{from: from, offsets: map[int]int64{}}
	if err := json.Unmarshal(encoded, &a.Manifest); err != nil {
		return nil, fmt.Errorf("the tree's list is malformed: %w", err)
	}
	if err := a.Manifest.Check(); err != nil {
		return nil, err
	}
	included := NewEntrySet(a.Manifest)
	if _, err := io.ReadFull(r, included); err != nil {
		return nil, fmt.Errorf("reading the tree: %w", err)
	}
	offset := int64(headerSize + len(encoded) + len(included))
	for i, e := range a.Manifest {
		if included.Has(i) || e.Size == 0 {
			a.offsets[i] = offset
			offset += e.Size
		}
	}
	return a, nil
}

// Lacking returns those of the entries whose content the archive does not have.
func (a *Archive) Lacking(entries []int) (lacking []int) {
	for _, i := range entries {
		if _, ok := a.offsets[i]; !ok {
			lacking = append(lacking, i)
		}
	}
	return lacking
}

// Open returns the content of an entry.
func (a *Archive) Open(entry int) (Content, error) {
	e := a.Manifest[entry]
	offset, ok := a.offsets[entry]
	if !ok {
		return Content{}, fmt.Errorf("the content of %s was not sent", e.Path)
	}
	return Content{Reader: io.NewSectionReader(a.from, offset, e.Size), Size: e.Size, SHA256: e.SHA256}, nil
}
