package layers

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/facts"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/datatree"
)

// An observer is told of each step of the stack: why a layer was skipped, or
// else the tree after it. The next layer changes that tree.
type observer func(layer string, skipped Effect, tree *datatree.Node)

// merge reads the stack and merges its layers.
func (d *Data) merge(known facts.Set, observe observer) (*datatree.Node, error) {
	dir := config.DataDir.Get(d.cfg)
	root, err := os.OpenRoot(dir)
	if errors.Is(err, fs.ErrNotExist) && !d.cfg.IsSet(config.DataDir) {
		observe(dir, NoFile, nil)
		return datatree.Empty(), nil
	}
	if err != nil {
		return nil, fmt.Errorf("data.dir: %w", err)
	}
	defer root.Close()
	tree, err := mergeStack(root.FS(), subject{config.Identity.Get(d.cfg), known}, observe)
	if err != nil {
		return nil, fmt.Errorf("%s%c%w", dir, filepath.Separator, err)
	}
	return tree, nil
}

// mergeStack's errors begin with the name of a file in dir.
func mergeStack(dir fs.FS, node subject, observe observer) (*datatree.Node, error) {
	text, err := read(dir, stackFile)
	if errors.Is(err, fs.ErrNotExist) {
		text, err = []byte(defaultStack), nil
	}
	if err != nil {
		return nil, err
	}
	entries, err := parseStack(string(text))
	if err != nil {
		return nil, err
	}
	tree := datatree.Empty()
	for _, e := range entries {
		pattern, err := e.render(node)
		if err != nil {
			return nil, err
		}
		if pattern == "" {
			observe(e.text, NoFact, nil)
			continue
		}
		files, err := e.files(dir, pattern)
		if err != nil {
			return nil, err
		}
		if len(files) == 0 {
			observe(strings.ReplaceAll(pattern, `\`, ""), NoFile, nil)
		}
		for _, name := range files {
			var skipped Effect
			if tree, skipped, err = mergeFile(tree, dir, name); err != nil {
				return nil, err
			}
			observe(name, skipped, tree)
		}
	}
	return tree, nil
}

func mergeFile(tree *datatree.Node, dir fs.FS, name string) (merged *datatree.Node, skipped Effect, err error) {
	text, err := read(dir, name)
	if errors.Is(err, fs.ErrNotExist) {
		return tree, NoFile, nil
	}
	if err != nil {
		return nil, "", err
	}
	switch layer, err := datatree.Parse(name, text); {
	case err != nil:
		return nil, "", err
	case layer.Kind == datatree.Null:
		return tree, EmptyFile, nil
	case layer.Kind != datatree.Map:
		return tree, NotAMap, nil
	default:
		merged, err = datatree.Merge(tree, layer)
		return merged, "", err
	}
}

func read(dir fs.FS, name string) ([]byte, error) {
	f, err := dir.Open(name)
	if err != nil {
		return nil, about(name, err)
	}
	defer f.Close()
	text, err := textfile.ReadFrom(f)
	if err != nil {
		return nil, about(name, err)
	}
	return text, nil
}

// about words err as "NAME: CAUSE".
func about(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", name, err)
}

// files returns the layers that the entry's rendered pattern stands for.
func (e entry) files(dir fs.FS, pattern string) ([]string, error) {
	if e.namesFiles {
		return glob(dir, pattern)
	}
	var files []string
	for _, stem := range []string{pattern, pattern + "/*"} {
		long, err := glob(dir, stem+".yaml")
		if err != nil {
			return nil, err
		}
		short, err := glob(dir, stem+".yml")
		if err != nil {
			return nil, err
		}
		files = append(files, slices.Sorted(slices.Values(append(long, short...)))...)
	}
	return files, nil
}

// glob returns the regular files that match, in name order. Unlike fs.Glob, it
// fails on a directory that it cannot read, since leaving out that layer would
// give wrong data.
func glob(dir fs.FS, pattern string) ([]string, error) {
	found := []string{"."}
	parts := strings.Split(pattern, "/")
	for i, part := range parts {
		var next []string
		for _, parent := range found {
			names, err := candidates(dir, parent, part)
			if err != nil {
				return nil, about(parent, err)
			}
			for _, name := range names {
				switch info, err := fs.Stat(dir, name); {
				case errors.Is(err, fs.ErrNotExist):
				case err != nil:
					return nil, about(name, err)
				case i < len(parts)-1 && info.IsDir(), i == len(parts)-1 && info.Mode().IsRegular():
					next = append(next, name)
				}
			}
		}
		found = next
	}
	slices.Sort(found)
	return found, nil
}

// candidates returns the paths in parent that one part of a pattern can stand
// for. Only a part that begins with a dot matches a hidden name.
func candidates(dir fs.FS, parent, part string) ([]string, error) {
	if !strings.ContainsAny(part, `*?[`) {
		return []string{path.Join(parent, part)}, nil // A directory may list a whole fleet.
	}
	entries, err := fs.ReadDir(dir, parent)
	var names []string
	for _, entry := range entries {
		if ok, _ := path.Match(part, entry.Name()); ok && (entry.Name()[0] != '.' || part[0] == '.') {
			names = append(names, path.Join(parent, entry.Name()))
		}
	}
	return names, err
}
