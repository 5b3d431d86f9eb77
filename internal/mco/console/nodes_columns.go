package console

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"example.org/muster/client"
	"example.org/muster/client/sheet"
	"example.org/muster/facts"
	"example.org/muster/internal/mco/console/fleet"
)

// noColumns is the parameter cols for a table without facts. An empty one gives the usual facts.
const noColumns = "-"

// A nodeColumn is a column of the Nodes screen.
type nodeColumn struct {
	// Name is its heading in the CSV and in the parameter sort.
	Name, Label string
	// Fact is the path of its fact, if it has one.
	Fact string
	// Order is "ascending" or "descending" if the table is sorted by it.
	Order string
	// Sort and Remove are addresses.
	Sort, Remove string

	value func(client.Node) facts.Value
}

// A nodeRow has a cell for each column after those of the name, the state and the time.
type nodeRow struct {
	client.Node
	Cells []nodeCell
	// Problem says why the node's facts are unknown, and takes the place of the cells.
	Problem string
}

type nodeCell struct {
	Text    string
	Missing bool
	// Problem says why the value is unknown.
	Problem string
	// Query selects the nodes that have the same value.
	Query string
}

// fixedColumns is the number of columns that every table starts with.
const fixedColumns = 3

// readColumns returns the facts that the parameter cols names, and a snapshot with them. The usual
// facts are shown only where that asks no node, and only those that some node has.
func readColumns(ctx context.Context, v *fleet.View, cols string) ([]string, *fleet.Snapshot, error) {
	var paths []string
	for path := range strings.SplitSeq(cols, ",") {
		path = strings.TrimSpace(path)
		if path != "" && path != noColumns && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	snapshot, err := v.Snapshot(ctx, paths...)
	if err != nil || cols != "" || snapshot.Source != fleet.Roster {
		return paths, snapshot, err
	}
	usual := []string{"role", "environment", "os.name", "os.release.full", "networking.ip"}
	snapshot, err = v.Snapshot(ctx, usual...)
	if err != nil {
		return nil, nil, err
	}
	return slices.DeleteFunc(usual, func(path string) bool { return !snapshot.AnyHas(path) }), snapshot, nil
}

// addColumn returns the parameter cols with one more fact.
func addColumn(paths []string, path string) (string, error) {
	path = strings.TrimSpace(path)
	if path != "" && !slices.Contains(paths, path) {
		paths = append(slices.Clone(paths), path)
	}
	if len(paths) > fleet.MaxFacts {
		return "", fmt.Errorf("a table has at most %d facts; go back and remove one", fleet.MaxFacts)
	}
	return joinColumns(paths), client.CheckFactPaths(paths)
}

func joinColumns(paths []string) string { return cmp.Or(strings.Join(paths, ","), noColumns) }

// columns returns the columns of [sheet.OfNodes], apart from the last.
func (l *nodeList) columns(address *url.URL) []nodeColumn {
	text := func(label string, of func(client.Node) string) nodeColumn {
		return nodeColumn{Label: label, value: func(n client.Node) facts.Value { return facts.NewText(of(n)) }}
	}
	columns := []nodeColumn{
		text("Node", func(n client.Node) string { return n.Identity }),
		{Label: "State", value: func(n client.Node) facts.Value { return facts.NewBool(n.Connected) }},
		{Label: "Since", value: func(n client.Node) facts.Value { return facts.NewInt(n.Since.Unix()) }},
	}
	for i, path := range l.facts {
		others := joinColumns(slices.Delete(slices.Clone(l.facts), i, i+1))
		columns = append(columns, nodeColumn{
			Label: path, Fact: path, Remove: withQuery(address, "cols", others),
			value: func(n client.Node) facts.Value {
				value, _ := l.snapshot.Fact(n.Identity, path)
				return value
			},
		})
	}
	if len(l.facts) == 0 && l.snapshot.Source != fleet.Broadcast {
		columns = append(columns,
			text("Version", func(n client.Node) string { return n.Version }),
			text("Collectives", func(n client.Node) string { return strings.Join(n.Collectives, ", ") }))
	}

	names := sheet.OfNodes(nil, l.facts).Columns
	chosen, descending := strings.CutPrefix(address.Query().Get("sort"), "-")
	if !slices.Contains(names[:len(columns)], chosen) {
		chosen, descending = sheet.NodeColumn, false
	}
	for i := range columns {
		c := &columns[i]
		c.Name = names[i]
		next := c.Name
		if c.Name == chosen && descending {
			c.Order = "descending"
		} else if c.Name == chosen {
			c.Order, next = "ascending", "-"+c.Name
		}
		c.Sort = withQuery(address, "sort", next, "page", "")
	}
	return columns
}

// sortNodes orders nodes by the column that has an Order, as the CSV is ordered.
func sortNodes(nodes []client.Node, columns []nodeColumn) error {
	column := columns[slices.IndexFunc(columns, func(c nodeColumn) bool { return c.Order != "" })]
	table := sheet.Table{Columns: []string{sheet.NodeColumn, "key"}}
	byName := make(map[string]client.Node, len(nodes))
	for _, n := range nodes {
		byName[n.Identity] = n
		table.Rows = append(table.Rows, []facts.Value{facts.NewText(n.Identity), column.value(n)})
	}
	key := "key"
	if column.Order == "descending" {
		key = "-key"
	}
	err := table.Sort(key)
	for i, row := range table.Rows {
		nodes[i] = byName[row[0].String()]
	}
	return err
}

// problem says why a node's facts are unknown, if none of the table's is known.
func (l *nodeList) problem(n client.Node) (problem string) {
	for _, path := range l.facts {
		_, problem = l.snapshot.Fact(n.Identity, path)
		if problem == "" {
			break
		}
	}
	return problem
}

func (l *nodeList) row(n client.Node, columns []nodeColumn) nodeRow {
	row := nodeRow{Node: n, Problem: l.problem(n)}
	for _, column := range columns[fixedColumns:] {
		value := column.value(n)
		cell := nodeCell{Text: value.String(), Missing: value.Kind() == facts.Null}
		if column.Fact != "" {
			_, cell.Problem = l.snapshot.Fact(n.Identity, column.Fact)
			cell.Query = l.snapshot.SameValueQuery(n.Identity, column.Fact)
		}
		row.Cells = append(row.Cells, cell)
	}
	return row
}
