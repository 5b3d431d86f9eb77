package datatree

import (
	"cmp"
	"maps"
	"slices"
)

// A strategy says how a list or map combines with an earlier one. The zero
// value is mergeLast.
type strategy string

const (
	mergeLast  strategy = "merge-last"
	mergeFirst strategy = "merge-first"
	remove     strategy = "remove"
	overwrite  strategy = "overwrite"
)

// Merge combines a layer with the result of the earlier layers. It modifies both trees,
// so only the result may be used afterwards.
func Merge(earlier, layer *Node) (*Node, error) {
	if earlier == nil || earlier.Kind != layer.Kind || layer.Kind < List {
		return layer, refuseRemoval(layer)
	}
	switch layer.strategy {
	case overwrite:
		return layer, nil
	case mergeFirst:
		return overlay(layer, earlier), nil
	case remove:
		subtract(earlier, layer)
		return earlier, nil
	}
	earlier.Items = append(earlier.Items, layer.Items...)
	earlier.template = cmp.Or(earlier.template, layer.template)
	for _, key := range slices.Sorted(maps.Keys(layer.Fields)) {
		merged, err := Merge(earlier.Fields[key], layer.Fields[key])
		if err != nil {
			return nil, err
		}
		earlier.Fields[key] = merged
	}
	return earlier, nil
}

// overlay merges top over base at every depth, and ignores their markers.
func overlay(base, top *Node) *Node {
	if base == nil || base.Kind != top.Kind || top.Kind < List {
		return top
	}
	base.Items = append(base.Items, top.Items...)
	base.template = cmp.Or(base.template, top.template)
	for key, field := range top.Fields {
		base.Fields[key] = overlay(base.Fields[key], field)
	}
	return base
}

func subtract(from, unwanted *Node) {
	from.template = cmp.Or(from.template, unwanted.template)
	for key := range unwanted.Fields {
		delete(from.Fields, key)
	}
	listed := make(map[string]bool, len(unwanted.Items))
	for _, item := range unwanted.Items {
		listed[string(item.JSON())] = true
		source, _ := item.firstTemplate(nil)
		from.template = cmp.Or(from.template, source)
	}
	from.Items = slices.DeleteFunc(from.Items, func(item *Node) bool { return listed[string(item.JSON())] })
}

// refuseRemoval returns an error if a value that has no earlier value to merge with
// contains a "remove" marker. Salt would add the entries that were meant to be removed.
func refuseRemoval(n *Node) error {
	switch n.strategy {
	case remove:
		return n.errorf(`"__: remove" has nothing to remove from: no earlier layer has a value of this type here; ` +
			`set an empty one in the first layer`)
	case overwrite, mergeFirst:
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(n.Fields)) {
		if err := refuseRemoval(n.Fields[key]); err != nil {
			return err
		}
	}
	return nil
}
