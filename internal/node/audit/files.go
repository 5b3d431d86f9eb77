package audit

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// maxLine is the longest line that is read. A request of 1 MiB can take six times that once it is escaped.
const maxLine = 8 << 20

// A logFile is the log or one of its rotated files. It stays open, so that a rotation during a search
// changes nothing.
type logFile struct {
	*os.File
	info fs.FileInfo
	// began is the time of its first line, or zero if it has none.
	began time.Time
}

// rotatedPattern matches the names that logrotate gives to a file: with a number or a date after
// the name or before its extension, and perhaps compressed.
func rotatedPattern(name string) *regexp.Regexp {
	const mark = `[-._][0-9][-._:T0-9]*`
	extension := filepath.Ext(name)
	stem := regexp.QuoteMeta(strings.TrimSuffix(name, extension))
	extension = regexp.QuoteMeta(extension)
	return regexp.MustCompile(`^` + stem + `(` + extension + mark + `|` + mark + extension + `)(\.(gz|bz2|xz|zst|lz4|Z))?$`)
}

// openFiles opens the log and its rotated files, newest first. It also returns an error for each
// file that it cannot read. The caller closes the files.
func openFiles(ctx context.Context, path string) (files []*logFile, unread []error) {
	paths := []string{path}
	entries, err := os.ReadDir(filepath.Dir(path))
	if err != nil {
		unread = append(unread, err)
	}
	rotated := rotatedPattern(filepath.Base(path))
	for _, e := range entries {
		other := filepath.Join(filepath.Dir(path), e.Name())
		// While a file is being compressed, both forms exist. The whole one sorts first.
		isCopy := isCompressed(other) && slices.Contains(paths, strings.TrimSuffix(other, filepath.Ext(other)))
		if rotated.MatchString(e.Name()) && !isCopy {
			paths = append(paths, other)
		}
	}
	for _, name := range paths {
		f, err := openFile(ctx, name)
		switch {
		case errors.Is(err, fs.ErrNotExist) && name == path: // It was rotated, and has had no line since.
		case err != nil:
			unread = append(unread, err)
		case slices.ContainsFunc(files, func(o *logFile) bool { return os.SameFile(o.info, f.info) }):
			f.Close()
		default:
			files = append(files, f)
		}
	}
	// Neither names nor modification times give the order once a site has changed its rotation.
	slices.SortStableFunc(files, func(a, b *logFile) int { return b.began.Compare(a.began) })
	return files, unread
}

func isCompressed(path string) bool {
	return slices.Contains([]string{".gz", ".bz2", ".xz", ".zst", ".lz4", ".Z"}, filepath.Ext(path))
}

func openFile(ctx context.Context, path string) (*logFile, error) {
	// Opening a pipe or a terminal would block.
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	f := &logFile{info: info}
	if f.File, err = os.Open(path); err != nil {
		return nil, err
	}
	_, err = f.read(ctx, func(r *Record) bool {
		f.began = r.Time
		return false
	})
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *logFile) decompress() (io.Reader, error) {
	raw := io.NewSectionReader(f, 0, math.MaxInt64)
	switch extension := filepath.Ext(f.Name()); {
	case extension == ".gz":
		return gzip.NewReader(raw)
	case extension == ".bz2":
		return bzip2.NewReader(raw), nil
	case isCompressed(f.Name()):
		return nil, errors.New("only gzip and bzip2 can be read")
	}
	return raw, nil
}

// read calls see with each line from the start, until it returns false. It counts the lines that
// are not whole. Its error names the file.
func (f *logFile) read(ctx context.Context, see func(*Record) bool) (torn int, err error) {
	text, err := f.decompress()
	if err == nil {
		torn, err = readLines(ctx, text, see)
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", f.Name(), err)
	}
	return torn, err
}

var errNewerLine = errors.New("a later release wrote some of its lines; upgrade mcod")

func readLines(ctx context.Context, text io.Reader, see func(*Record) bool) (torn int, err error) {
	in := bufio.NewReaderSize(text, 64<<10)
	var (
		buffer []byte
		newer  error
	)
	for ctx.Err() == nil {
		part, err := in.ReadSlice('\n')
		if len(buffer) <= maxLine {
			buffer = append(buffer, part...)
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		switch r, lineErr := parseLine(buffer); {
		case errors.Is(lineErr, errNewerLine):
			newer = lineErr
		case lineErr != nil:
			torn++
		case r != nil && !see(r):
			return torn, nil
		}
		if errors.Is(err, io.EOF) {
			return torn, newer
		}
		if err != nil {
			return torn, err
		}
		buffer = buffer[:0]
	}
	return torn, ctx.Err()
}

// parseLine returns nil for a blank line.
func parseLine(text []byte) (*Record, error) {
	// A crash, or rotation by copying and truncating, can leave zero bytes before a line.
	text = bytes.TrimLeft(text, "\x00\uFEFF \t\r\n")
	if len(text) == 0 {
		return nil, nil //nolint:nilnil // A blank line is neither a record nor damage.
	}
	var l struct {
		Version int `json:"version"`
		Record
	}
	err := json.Unmarshal(text, &l)
	switch {
	case l.Version > formatVersion:
		return nil, errNewerLine
	case err != nil:
		return nil, err
	case l.Time.IsZero() || l.Event != Request && l.Event != Refusal && l.Event != Result:
		return nil, errors.New("it is not an entry of the audit log")
	}
	return &l.Record, nil
}
