package sheet

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"example.org/muster/facts"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/base/vercmp"
)

// Sort orders the rows by the named columns, each deciding the ties of those before it. A "-"
// before a name reverses its order. Rows that still tie keep their order.
//
// A column of numbers is ordered by size. In any other, versions are ordered as versions and come
// before text, in which r2 comes before r10. Cells with no value are always last. An unknown name
// is an error even if there are no rows, so an empty table can check the names.
func (t *Table) Sort(columns ...string) error {
	keys := make([][]sortKey, len(columns))
	directions := make([]int, len(columns))
	for i, name := range columns {
		directions[i] = 1
		if bare, reversed := strings.CutPrefix(name, "-"); reversed {
			name, directions[i] = bare, -1
		}
		column := slices.Index(t.Columns, name)
		if column < 0 {
			hint := cmp.Or(suggest.Hint(name, t.Columns), "; there are "+strings.Join(t.Columns, ", "))
			return fmt.Errorf("the table has no column %.64q%s", name, hint)
		}
		keys[i] = t.sortKeys(column)
	}

	order := make([]int, len(t.Rows))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int {
		for i, column := range keys {
			if result := column[a].compare(column[b], directions[i]); result != 0 {
				return result
			}
		}
		return a - b
	})
	unsorted := slices.Clone(t.Rows)
	for i, from := range order {
		t.Rows[i] = unsorted[from]
	}
	return nil
}

// A sortKey is a cell, prepared for comparing.
type sortKey struct {
	class  keyClass
	number float64
	text   string
}

// The classes of cell, in ascending order.
type keyClass int

const (
	numberKey keyClass = iota
	textKey
	nullKey
)

// sortKeys returns the keys of a column. Whether 8.10 is more than 8.9 is decided once for the
// whole column, because deciding for each pair would give no consistent order.
func (t *Table) sortKeys(column int) []sortKey {
	keys := make([]sortKey, len(t.Rows))
	hasVersions := false
	for i, row := range t.Rows {
		cell := row[column]
		key := sortKey{class: textKey, text: strings.TrimSpace(cell.String())}
		number, err := strconv.ParseFloat(key.text, 64)
		isNumber := err == nil && !math.IsNaN(number) && !math.IsInf(number, 0)
		switch {
		case cell.Kind() == facts.Null:
			key.class = nullKey
		case isNumber:
			key.class, key.number = numberKey, number
		}
		// As in a filter, text with a dot is a version.
		if cell.Kind() == facts.Text && vercmp.General.Valid(key.text) && strings.ContainsAny(key.text, ".-:") {
			hasVersions = true
		}
		keys[i] = key
	}
	for i, key := range keys {
		if hasVersions && key.class == numberKey && key.number >= 0 {
			keys[i].class, keys[i].number = textKey, 0
		}
	}
	return keys
}

func (k sortKey) compare(other sortKey, direction int) int {
	if k.class == nullKey || other.class == nullKey {
		return cmp.Compare(k.class, other.class)
	}
	order := cmp.Or(cmp.Compare(k.class, other.class), cmp.Compare(k.number, other.number))
	if order == 0 && k.text != other.text {
		// This also orders whole numbers that are too large for a float64 to tell apart.
		order = cmp.Or(vercmp.Order(k.text, other.text), strings.Compare(k.text, other.text))
	}
	return order * direction
}
