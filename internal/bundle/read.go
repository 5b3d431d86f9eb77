package bundle

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"

	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
)

// Read returns the bundle in a folder, without the files that only serve its repository. It follows
// a link only if that is dir itself. If the folder has something that no bundle may have, the
// error is an [*InvalidError].
func Read(dir string) (Content, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	r := reader{root: root}
	if err := fs.WalkDir(root.FS(), ".", r.visit); err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	slices.SortFunc(r.content, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	r.problems.add(r.content.checkPaths())
	if err := r.problems.err(); err != nil {
		return nil, err
	}
	if len(r.content) == 0 {
		return nil, fmt.Errorf("%s is not a bundle: it has no file in any of %s", dir, strings.Join(Parts(), ", "))
	}
	return r.content, nil
}

type reader struct {
	root     *os.Root
	content  Content
	size     int64
	problems problems
}

func (r *reader) visit(name string, entry fs.DirEntry, err error) error {
	if err != nil || name == "." {
		return err
	}
	isTop := !strings.Contains(name, "/")
	switch {
	case isLeftOut(entry.Name()) || isTop && isRepositoryFile(name):
	case isTop && !slices.Contains(Parts(), name):
		r.problems.add(fmt.Errorf("%s: a bundle has only the folders %s%s",
			name, strings.Join(Parts(), ", "), partHint(name)))
	case entry.Type()&fs.ModeSymlink != 0:
		r.problems.add(fmt.Errorf("%s: a bundle cannot have a link; copy the file instead", name))
	case entry.IsDir():
		return nil
	case isTop:
		r.problems.add(fmt.Errorf("%s: it must be a folder", name))
	case !entry.Type().IsRegular():
		r.problems.add(fmt.Errorf("%s: it is neither a file nor a folder", name))
	default:
		return r.add(name)
	}
	if entry.IsDir() {
		return fs.SkipDir
	}
	return nil
}

func partHint(name string) string {
	if strings.EqualFold(name, "policy") { // It is too many edits from its plural for a suggestion.
		name = config.PoliciesPart
	}
	return suggest.Hint(name, Parts())
}

const pythonCache = "__pycache__"

// isLeftOut reports whether a name is that of a hidden file, a README, an editor's backup or a
// cache. These are left out at any depth.
func isLeftOut(name string) bool {
	stem, _, _ := strings.Cut(name, ".")
	return stem == "" || stem == "README" || strings.HasSuffix(name, "~") || name == pythonCache
}

// isRepositoryFile reports whether a name at the top of the folder is one that repositories
// usually have.
func isRepositoryFile(name string) bool {
	name = strings.ToLower(name)
	stem, _, _ := strings.Cut(name, ".")
	usual := []string{"changelog", "codeowners", "doc", "docs", "jenkinsfile", "license", "makefile", "readme", "test", "tests"}
	return slices.Contains(usual, stem) || path.Ext(name) == ".md"
}

func (r *reader) add(name string) error {
	if len(r.content) == MaxFiles {
		return fmt.Errorf("%s: %w", name, errTooMany)
	}
	f, err := r.root.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	info, statErr := f.Stat()
	data, err := io.ReadAll(io.LimitReader(f, protocol.MaxBundleSize-r.size+1))
	if err := errors.Join(statErr, err); err != nil {
		return err
	}
	r.size += int64(len(data))
	if r.size > protocol.MaxBundleSize {
		return fmt.Errorf("%s: %w", name, errTooLarge)
	}
	executable := info.Mode()&0o100 != 0
	if runtime.GOOS == "windows" { // Its files have no such bit.
		executable = bytes.HasPrefix(data, []byte("#!")) || bytes.HasPrefix(data, []byte("\x7fELF"))
	}
	r.content = append(r.content, File{Path: name, Executable: executable, Data: data})
	return nil
}
