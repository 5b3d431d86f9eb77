package layers

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"example.org/muster/facts"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/datatree"
)

// An observer is called for each layer of the stack, with either the reason that the
// layer was skipped or the tree after merging it. The next layer modifies that tree.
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
	tree, err := mergeStack(root.FS(), nodeInfo{config.Identity.Get(d.cfg), known}, observe)
	if err != nil {
		return nil, fmt.Errorf("%s%c%w", dir, filepath.Separator, err)
	}
	return tree, nil
}

// mergeStack merges the layers in dir. Its errors begin with the name of a file in dir.
func mergeStack(dir fs.FS, node nodeInfo, observe observer) (*datatree.Node, error) {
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
			tree, skipped, err = mergeFile(tree, dir, name)
			if err != nil {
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
		return nil, fileError(name, err)
	}
	defer f.Close()
	text, err := textfile.ReadFrom(f)
	if err != nil {
		return nil, fileError(name, err)
	}
	return text, nil
}

// fileError formats err as "NAME: CAUSE".
func fileError(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", name, err)
}
