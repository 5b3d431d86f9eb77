package sheet

import (
	"bytes"
	"encoding/csv"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.org/muster/facts"
	"example.org/muster/internal/base/printable"
)

// WriteCSV writes the headings and the rows as CSV, in UTF-8 with LF after each record.
//
// A cell with no value is an empty field, and empty text is "". A list or a map is JSON. Text that
// a spreadsheet would take for a formula gets an apostrophe before it, and so does text that starts
// with one. Control characters other than tab, LF and CR are escaped.
func (t *Table) WriteCSV(w io.Writer) error {
	heading := make([]facts.Value, len(t.Columns))
	for i, name := range t.Columns {
		heading[i] = facts.NewText(name)
	}
	return writeRecords(w, append([][]facts.Value{heading}, t.Rows...))
}

// AppendCSV is [Table.WriteCSV] without the headings, for adding rows to a file that has them.
func (t *Table) AppendCSV(w io.Writer) error { return writeRecords(w, t.Rows) }

func writeRecords(w io.Writer, rows [][]facts.Value) error {
	var out, field bytes.Buffer
	encoder := csv.NewWriter(&field)
	for _, row := range rows {
		for i, cell := range row {
			if i > 0 {
				out.WriteByte(',')
			}
			if cell.Kind() == facts.Null {
				continue
			}
			// Each field is encoded alone, because package csv cannot be told to quote one. Spreadsheets
			// may also split an unquoted field at a semicolon or a tab, and read the rest as a formula.
			field.Reset()
			_ = encoder.WriteAll([][]string{{spreadsheetText(cell.String())}}) // A buffer takes every write.
			encoded := strings.TrimSuffix(field.String(), "\n")
			if encoded == "" || encoded[0] != '"' && strings.ContainsAny(encoded, ";\t") {
				encoded = `"` + encoded + `"`
			}
			out.WriteString(encoded)
		}
		out.WriteByte('\n')
	}
	_, err := out.WriteTo(w)
	return err
}

// formulaStarts holds the characters that can start a formula, and their full-width forms.
const formulaStarts = "=+-@＝＋－＠"

// spreadsheetText returns text in a form that a spreadsheet does not evaluate.
func spreadsheetText(text string) string {
	lines := strings.Split(text, "\r")
	for i, line := range lines {
		lines[i] = printable.Text(line)
	}
	text = strings.Join(lines, "\r")

	// A spreadsheet may trim the field before it reads it.
	first, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(text, unicode.IsSpace))
	isFormula := strings.ContainsRune(formulaStarts, first) && !isNegativeNumber(text)
	if isFormula || strings.IndexAny(text, "'\t\r") == 0 {
		return "'" + text
	}
	return text
}

// isNegativeNumber reports whether text is a negative number as JSON writes one, and nothing else.
func isNegativeNumber(text string) bool {
	var value facts.Value
	return text[0] == '-' && value.UnmarshalJSON([]byte(text)) == nil && value.String() == text
}
