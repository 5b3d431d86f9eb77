package secrets

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"unicode"
	"unicode/utf8"

	"example.org/muster/internal/base/textfile"
)

// A fileStore has one secret in each file below a directory.
type fileStore struct {
	dir   string
	exact bool
}

func openFiles(p *profile) fileStore {
	return fileStore{dir: p.require("directory", p.setting(p.keys.Dir())).value, exact: p.keys.Exact().Get(p.cfg)}
}

func (s fileStore) check(context.Context) (string, error) {
	_, err := os.ReadDir(s.dir)
	return "can read " + s.dir, err
}

func (s fileStore) get(_ context.Context, key string) ([]byte, error) {
	root, err := os.OpenRoot(s.dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	content, err := readExactly(root.FS(), key)
	if err != nil {
		return nil, fmt.Errorf("in %s: %w", s.dir, err)
	}
	if line, ok := singleLine(content); ok && !s.exact {
		return line, nil
	}
	return content, nil
}

// readExactly reads a file only by the name that its directory lists. Windows
// and macOS would also open it by other letter case, a short name or a stream
// name, which a policy's patterns do not match.
func readExactly(dir fs.FS, name string) ([]byte, error) {
	// Opening a named pipe would block.
	switch info, err := fs.Stat(dir, name); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", name)
	case info.Size() > MaxSize:
		return nil, errTooLarge
	}
	for part := name; part != "."; part = path.Dir(part) {
		entries, err := fs.ReadDir(dir, path.Dir(part))
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == path.Base(part) }) {
			return nil, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
		}
	}
	f, err := dir.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, MaxSize+1))
}

// singleLine returns the only line of a text file, without the byte order mark, line
// end and blank lines that an editor may add. ok is false for binary content or several
// lines.
func singleLine(content []byte) (line []byte, ok bool) {
	text, err := textfile.ReadFrom(bytes.NewReader(content))
	for candidate := range bytes.Lines(text) {
		switch {
		case len(bytes.TrimSpace(candidate)) == 0:
		case line != nil:
			return nil, false
		default:
			line = bytes.TrimRight(candidate, "\r\n")
		}
	}
	return line, err == nil && !bytes.ContainsFunc(line, func(r rune) bool {
		return r == utf8.RuneError || !unicode.IsGraphic(r) && r != '\t'
	})
}
