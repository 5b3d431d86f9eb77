package secrets

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/data/datatree"
)

// A yamlStore merges files, and finds a secret in them by a path with colons.
type yamlStore []string

func openYAML(p *profile) yamlStore {
	files := p.keys.Files().Get(p.cfg)
	if len(files) == 0 {
		p.missing("files", p.keys.Files().Name())
	}
	return files
}

func (s yamlStore) String() string { return strings.Join(s, ", ") }

func (s yamlStore) load() (*datatree.Node, error) {
	tree := datatree.Empty()
	for _, path := range s {
		text, err := textfile.Read(path)
		if err != nil {
			return nil, err
		}
		file, err := datatree.Parse(path, text)
		switch {
		case err != nil:
		case file.Kind == datatree.Map:
			tree, err = datatree.Merge(tree, file)
		case file.Kind != datatree.Null:
			err = fmt.Errorf("%s is not a YAML map", path)
		}
		if err != nil {
			return nil, err
		}
	}
	return tree, nil
}

func (s yamlStore) check(context.Context) (string, error) {
	_, err := s.load()
	return "can read " + s.String(), err
}

// get returns one scalar. Each secret has exactly one key, so that policies cannot be
// avoided: a list takes only a plain index, and a map or list is never returned whole.
func (s yamlStore) get(_ context.Context, key string) ([]byte, error) {
	node, err := s.load()
	if err != nil {
		return nil, err
	}
	for step := range strings.SplitSeq(key, ":") {
		if index, _ := strconv.Atoi(step); node.Kind == datatree.List && (index < 0 || strconv.Itoa(index) != step) {
			return nil, errors.New("an item of a list is named by its index, from 0")
		}
		node = node.Find([]string{step})
		if node == nil {
			return nil, fmt.Errorf("no such key in %s; a path has the form A:B:C", s)
		}
	}
	switch node.Kind {
	case datatree.Null:
		return nil, fmt.Errorf("%s: the key has no value", node.Source())
	case datatree.List, datatree.Map:
		return nil, fmt.Errorf("%s: the key holds a list or a map; name one value in it", node.Source())
	}
	return []byte(node.Text), nil
}
