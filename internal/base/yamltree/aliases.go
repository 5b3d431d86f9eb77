package yamltree

import (
	"cmp"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// Resolve replaces each alias below root by the node that it names, in place, and
// returns the root. The result has no alias and no cycle, and is within the limits.
// A node may occur in it several times, so callers must not change nodes.
//
// The work is proportional to the document as written, however far it expands.
func Resolve(root *yaml.Node, options Options) (*yaml.Node, error) {
	options.MaxDepth = cmp.Or(options.MaxDepth, DefaultMaxDepth)
	options.MaxAliasBytes = cmp.Or(options.MaxAliasBytes, DefaultMaxAliasBytes)
	options.ValueBytes = max(options.ValueBytes, 1)
	r := resolver{Options: options, anchors: map[*yaml.Node]*extent{}}
	root, _, err := r.resolve(root, 0)
	return root, err
}

// An extent is the size of a value with its aliases expanded.
type extent struct {
	bytes  int64
	levels int // The number of nested lists and maps, which is 0 for a scalar.
}

type resolver struct {
	Options
	// anchors has the extent of each anchored node. It is nil while the node is being read.
	anchors    map[*yaml.Node]*extent
	aliasBytes int64
}

// resolve returns the node that n stands for. depth counts the lists and maps around n.
func (r *resolver) resolve(n *yaml.Node, depth int) (*yaml.Node, extent, error) {
	if n.Kind != yaml.AliasNode {
		size, err := r.measure(n, depth)
		return n, size, err
	}
	size, seen := r.anchors[n.Alias]
	if !seen {
		// The anchor is in an earlier, null document.
		measured, err := r.measure(n.Alias, depth)
		if err != nil {
			return nil, extent{}, err
		}
		size = &measured
	}
	// An alias inside its own anchor would nest without end.
	if size == nil || depth+size.levels > r.MaxDepth {
		return nil, extent{}, r.tooDeep(n)
	}
	r.aliasBytes += size.bytes
	if r.aliasBytes > int64(r.MaxAliasBytes) {
		message := fmt.Sprintf("aliases expand past the limit of %.4g MiB", float64(r.MaxAliasBytes)/(1<<20))
		return nil, extent{}, &Error{OverLimit, n.Line, message}
	}
	return n.Alias, *size, nil
}

// measure checks a node that is not an alias, and resolves its children.
func (r *resolver) measure(n *yaml.Node, depth int) (extent, error) {
	if r.Check != nil {
		if err := r.Check(n); err != nil {
			return extent{}, &Error{Invalid, n.Line, err.Error()}
		}
	}
	size := extent{bytes: int64(r.ValueBytes + len(n.Value))}
	if n.Kind != yaml.ScalarNode {
		size.levels = 1
	}
	if depth+size.levels > r.MaxDepth {
		return extent{}, r.tooDeep(n)
	}
	if n.Anchor != "" {
		r.anchors[n] = nil
	}
	for i, written := range n.Content {
		child, childSize, err := r.resolve(written, depth+1)
		if err != nil {
			return extent{}, err
		}
		n.Content[i] = child
		size.bytes += childSize.bytes
		size.levels = max(size.levels, childSize.levels+1)
	}
	if n.Anchor != "" {
		r.anchors[n] = new(size)
	}
	return size, nil
}

func (r *resolver) tooDeep(n *yaml.Node) error {
	return &Error{OverLimit, n.Line, fmt.Sprintf("nested more than %d levels deep", r.MaxDepth)}
}
