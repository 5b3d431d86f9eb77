// Package table aligns text in columns for a terminal.
//
// Cells may hold text from nodes. Each cell is escaped with package printable, so it stays on its
// line and in its column.
package table

import (
	"cmp"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"example.org/muster/internal/base/printable"
)

// maxCellBytes limits every cell but the last of its row. All other rows are padded to a column's
// widest cell, so one node's huge value would otherwise be multiplied by the number of rows.
const maxCellBytes = 1024

// A Layout says how a table is printed. The zero value aligns cells to the left, two spaces apart.
type Layout struct {
	// Gap is the number of spaces between columns. Zero means two.
	Gap int
	// AlignRight aligns every column to the right.
	AlignRight bool
	// MinWidths holds the minimum widths of the first columns.
	MinWidths []int
	// Style, if set, receives each escaped cell and returns the text to print, usually with colour.
	// Its result is neither escaped nor measured.
	Style func(row, column int, text string) string
}

// Format returns rows as aligned lines, in the default layout.
func Format(rows [][]string) string { return Layout{}.Format(rows) }

// Format returns rows as aligned lines, without trailing spaces. Rows may differ in length.
func (l Layout) Format(rows [][]string) string {
	widths := append([]int(nil), l.MinWidths...)
	escaped := make([][]string, len(rows))
	for r, row := range rows {
		for c, cell := range row {
			// Nothing follows a row's last cell, so it needs no padding unless it is aligned right.
			padded := c < len(row)-1 || l.AlignRight
			if padded && len(cell) > maxCellBytes {
				cell = strings.ToValidUTF8(cell[:maxCellBytes], "") + "…"
			}
			cell = printable.Line(strings.ReplaceAll(cell, "\t", " "))
			escaped[r] = append(escaped[r], cell)
			if c == len(widths) {
				widths = append(widths, 0)
			}
			if padded {
				widths[c] = max(widths[c], Width(cell))
			}
		}
	}

	gap := strings.Repeat(" ", cmp.Or(l.Gap, 2))
	var out strings.Builder
	for r, row := range escaped {
		for c, cell := range row {
			spaces := padding(cell, widths[c])
			if l.Style != nil {
				cell = l.Style(r, c, cell)
			}
			if l.AlignRight {
				row[c] = spaces + cell
			} else {
				row[c] = cell + spaces
			}
		}
		out.WriteString(strings.TrimRight(strings.Join(row, gap), " ") + "\n")
	}
	return out.String()
}

// Width returns the number of terminal columns that text takes. East Asian wide characters and most
// emoji take two, and combining marks take none. The text must have no control sequences.
func Width(text string) int {
	columns := 0
	for _, r := range text {
		switch {
		case r <= unicode.MaxASCII:
			columns++
		case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		case isWide(r):
			columns += 2
		default:
			columns++
		}
	}
	return columns
}

func isWide(r rune) bool {
	kind := width.LookupRune(r).Kind()
	return kind == width.EastAsianWide || kind == width.EastAsianFullwidth
}

// PadRight appends spaces to text until it takes that many columns. It does not escape the text.
func PadRight(text string, columns int) string { return text + padding(text, columns) }

// PadLeft puts spaces before text until it takes that many columns. It does not escape the text.
func PadLeft(text string, columns int) string { return padding(text, columns) + text }

func padding(text string, columns int) string {
	return strings.Repeat(" ", max(0, columns-Width(text)))
}
