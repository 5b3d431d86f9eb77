package layers

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
)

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
				return nil, fileError(parent, err)
			}
			for _, name := range names {
				switch info, err := fs.Stat(dir, name); {
				case errors.Is(err, fs.ErrNotExist):
				case err != nil:
					return nil, fileError(name, err)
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
		return []string{path.Join(parent, part)}, nil // This avoids listing a directory that has a file for every node.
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
