// Package bundle holds what mco and the nodes both know of a bundle: its files, their packed form,
// their validation, and the actions of the bundle agent. The signed header is in package protocol.
//
// [Read] turns a folder into [Content], [Content.Check] validates that, and [Content.Pack] and
// [Unpack] carry it. The digest of the packed bytes names the content.
package bundle

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
)

// The limits of a bundle, besides [protocol.MaxBundleSize].
const (
	MaxFiles = 4096
	maxPath  = 255
)

var (
	errTooLarge = fmt.Errorf("the bundle is larger than the limit of %d MiB", protocol.MaxBundleSize>>20)
	errTooMany  = fmt.Errorf("the bundle has more than the limit of %d files", MaxFiles)
)

// Parts returns the folders that a bundle may have.
func Parts() []string {
	return []string{config.AgentsPart, config.DataPart, config.ModulesPart, config.PoliciesPart, config.SettingsPart}
}

// A File is one file of a bundle.
type File struct {
	// Path begins with a part, and has slashes.
	Path       string
	Executable bool
	Data       []byte
}

// Content is a bundle's files, sorted by path. A bundle has a part if it has a file in it.
type Content []File

// Has reports whether the bundle has a part.
func (c Content) Has(part string) bool {
	return slices.ContainsFunc(c, func(f File) bool { return strings.HasPrefix(f.Path, part+"/") })
}

// checkPaths returns an error unless the files are in order, and every system can hold them all.
func (c Content) checkPaths() error {
	if len(c) > MaxFiles {
		return errTooMany
	}
	// Windows and macOS do not tell letter case apart.
	type use struct {
		path  string
		isDir bool
	}
	used := make(map[string]use, len(c))
	for i, f := range c {
		if err := checkPath(f.Path); err != nil {
			return fmt.Errorf("%.300q: %w", f.Path, err)
		}
		if i > 0 && f.Path <= c[i-1].Path {
			return fmt.Errorf("%s: it is out of order, or listed twice", f.Path)
		}
		for name := f.Path; name != "."; name = path.Dir(name) {
			this := use{name, name != f.Path}
			earlier, found := used[strings.ToLower(name)]
			if found && earlier != this {
				return fmt.Errorf("%s: some systems cannot hold both it and %s", f.Path, earlier.path)
			}
			if found {
				break
			}
			used[strings.ToLower(name)] = this
		}
		if len(used) > 2*MaxFiles {
			return fmt.Errorf("the bundle has more than the limit of %d files and folders together", 2*MaxFiles)
		}
	}
	return nil
}

func checkPath(name string) error {
	part, rest, _ := strings.Cut(name, "/")
	isUnusable := func(r rune) bool { return unicode.IsControl(r) || strings.ContainsRune(`\:*?"<>|`, r) }
	switch {
	case !utf8.ValidString(name) || strings.ContainsFunc(name, isUnusable):
		return errors.New(`a name must be UTF-8 text without control characters or any of \ : * ? " < > |`)
	case !fs.ValidPath(name):
		return errors.New("the path leads out of the bundle, or is not in its shortest form")
	case len(name) > maxPath:
		return fmt.Errorf("the path is longer than the limit of %d bytes", maxPath)
	case !slices.Contains(Parts(), part) || rest == "":
		return fmt.Errorf("it is in none of %s", strings.Join(Parts(), ", "))
	case strings.Contains(name+"/", "./") || strings.Contains(name+"/", " /"):
		return errors.New("a name cannot end with a dot or a space, which Windows drops")
	}
	return nil
}

// Write makes the directory dir with the bundle's files. It syncs nothing.
func (c Content) Write(dir string) error { return c.WriteBeside(dir, "") }

// WriteBeside is Write, but makes hard links to the files that are the same in the directory
// earlier, unless that is empty.
func (c Content) WriteBeside(dir, earlier string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	var made string
	for _, f := range c {
		local, err := filepath.Localize(f.Path)
		if err != nil {
			return fmt.Errorf("%s: this system cannot have a file of that name", f.Path)
		}
		local = filepath.Join(dir, local)
		if parent := filepath.Dir(local); parent != made {
			if err := os.MkdirAll(parent, 0o700); err != nil {
				return err
			}
			made = parent
		}
		if err := f.write(local, earlier); err != nil {
			return err
		}
	}
	return nil
}

func (f File) write(local, earlierDir string) error {
	if earlierDir != "" && f.link(filepath.Join(earlierDir, f.Path), local) {
		return nil
	}
	// A process that is forked meanwhile would hold the file open for writing until its exec. A
	// program cannot start, and a policy is not trusted, while that is so.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(local, f.Data, f.mode())
}

func (f File) mode() fs.FileMode {
	if f.Executable {
		return 0o700
	}
	return 0o600
}

// link gives the file at earlier the name local too, if it is just as Write would make it.
func (f File) link(earlier, local string) bool {
	if runtime.GOOS == "windows" { // It cannot remove any name of a program that is running.
		return false
	}
	info, err := os.Lstat(earlier)
	if err != nil || info.Mode() != f.mode() || !f.isAt(earlier) {
		return false
	}
	return os.Link(earlier, local) == nil
}

// IsWrittenIn reports whether dir has the bundle's files, and no others but Python's caches.
func (c Content) IsWrittenIn(dir string) bool {
	found := 0
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		i, listed := slices.BinarySearchFunc(c, name, func(f File, name string) int { return strings.Compare(f.Path, name) })
		switch {
		case listed && c[i].isAt(filepath.Join(dir, name)):
			found++
		case listed || path.Base(path.Dir(name)) != pythonCache:
			return fs.ErrInvalid
		}
		return nil
	})
	return err == nil && found == len(c)
}

func (f File) isAt(local string) bool {
	info, err := os.Lstat(local)
	if err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(f.Data)) {
		return false
	}
	if runtime.GOOS != "windows" && f.Executable != (info.Mode()&0o100 != 0) {
		return false
	}
	file, err := os.Open(local)
	if err != nil {
		return false
	}
	defer file.Close()
	const bufferSize = 64 << 10
	buffer := make([]byte, min(len(f.Data), bufferSize))
	for want := range slices.Chunk(f.Data, bufferSize) {
		got := buffer[:len(want)]
		if _, err := io.ReadFull(file, got); err != nil || !bytes.Equal(got, want) {
			return false
		}
	}
	return true
}
