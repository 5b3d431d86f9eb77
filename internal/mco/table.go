package mco

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"example.org/muster/internal/base/printable"
)

// columns writes rows as lines with their cells aligned. It escapes the cells.
func columns(rows [][]string) string {
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable.Line(strings.ReplaceAll(narrowed(cell, i == len(row)-1), "\t", " "))
		}
		_, _ = w.Write([]byte(strings.Join(cells, "\t") + "\n")) // A Builder never fails.
	}
	w.Flush()
	var trimmed strings.Builder
	for line := range strings.Lines(aligned.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}

// narrowed cuts a cell that every other row would be padded to: its width may be
// one node's choice. A row's last cell pads nothing.
func narrowed(cell string, last bool) string {
	const widest = 1024
	if last || len(cell) <= widest {
		return cell
	}
	return strings.ToValidUTF8(cell[:widest], "") + "…"
}

// headedColumns is columns, with the first row as a heading.
func (a *app) headedColumns(rows [][]string) string {
	heading, rest, _ := strings.Cut(columns(rows), "\n")
	return a.stdout.paint(bold, heading) + "\n" + rest
}

// titled writes an indented block under a title, or nothing if the block is empty.
func (a *app) titled(title, block string) string {
	if block == "" {
		return ""
	}
	return "\n" + a.stdout.paint(bold, title) + "\n" + indented(block, "    ")
}

// aligned writes rows as columns. Each cell stays on its line and in its column.
func aligned(rows [][]string) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = strings.ReplaceAll(printable.Line(narrowed(cell, i == len(row)-1)), "\t", " ")
		}
		fmt.Fprintln(w, strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	w.Flush()
	return b.String()
}
