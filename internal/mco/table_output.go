package mco

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/client/sheet"
	"example.org/muster/facts"
	"example.org/muster/filter"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/suggest"
	"example.org/muster/internal/base/table"
)

// The values of --format that every table has.
const (
	tableFormat = "table"
	csvFormat   = "csv"
)

var errTableOfRun = errors.New("a table holds the replies of one call; give the id of a step's job")

// tableFlags are the flags that print results as a table or as CSV.
type tableFlags struct {
	// columns is nil until some are named or chosen. It is empty if only the fixed columns were named.
	columns []string
	sortBy  []string
	format  string
}

func (f *tableFlags) isSet() bool { return f.columns != nil || len(f.sortBy) > 0 || f.format != "" }

// addTableFlags adds the flags of a command that prints one action's replies.
func addTableFlags(cmd *cobra.Command, f *tableFlags) {
	flags := cmd.Flags()
	flags.Func("columns", "print a table of these `OUTPUTS`, between commas", appendNames(&f.columns))
	flags.Func("format", "print the table in this `FORMAT`: table or csv", setFormat(&f.format, tableFormat, csvFormat))
	flags.Func("sort-by", sortByUsage, appendNames(&f.sortBy))
}

const sortByUsage = "sort the table by these `COLUMNS`; -NAME reverses one"

// appendNames returns the setter of a repeatable flag that takes names between commas.
func appendNames(names *[]string) func(string) error {
	return func(text string) error {
		for name := range strings.SplitSeq(text, ",") {
			name = strings.TrimSpace(name)
			if name == "" {
				return errors.New("a name is empty")
			}
			if !slices.Contains(*names, name) {
				*names = append(*names, name)
			}
		}
		return nil
	}
}

func setFormat(format *string, known ...string) func(string) error {
	return func(text string) error {
		*format = strings.ToLower(text)
		if !slices.Contains(known, *format) {
			return fmt.Errorf("must be one of %s%s", strings.Join(known, ", "), suggest.Hint(*format, known))
		}
		return nil
	}
}

// checkTable refuses a table that cannot be made of an action's replies. If no columns were named,
// it chooses the action's outputs.
func (f *outputFlags) checkTable(agent, action string, outputs []string) error {
	if !f.table.isSet() {
		return nil
	}
	if f.json || f.jsonl {
		return usageError(errors.New("--columns, --format and --sort-by make a table, and cannot go with --json or --jsonl"))
	}
	if f.where.outputs != nil {
		outputs = f.where.outputs
	}
	// Every table has these columns, so naming one adds nothing.
	f.table.columns = slices.DeleteFunc(f.table.columns, func(name string) bool {
		isOwn := name == sheet.NodeColumn || name == sheet.OutcomeColumn || name == sheet.MessageColumn
		return isOwn && len(outputs) > 0 && !slices.Contains(outputs, name)
	})
	for _, path := range f.table.columns {
		if err := filter.CheckField(path, outputs); err != nil {
			return fmt.Errorf("--columns: %s %s has %w", agent, action, err)
		}
	}
	if f.table.columns == nil && len(outputs) > 0 {
		f.table.columns = outputs
	}
	if f.table.columns == nil && len(f.table.sortBy) > 0 {
		return fmt.Errorf("--sort-by needs --columns, because the outputs of %s %s are not known", agent, action)
	}
	if err := sheet.NewReplies(f.table.columns).Table().Sort(f.table.sortBy...); err != nil {
		return fmt.Errorf("--sort-by: %w", err)
	}
	return nil
}

// checkOutput refuses a --where or a table that cannot apply to a call.
func (f *callFlags) checkOutput(req *client.Request, plan *client.Plan) error {
	switch {
	case !f.table.isSet():
		return f.checkWhere(req, plan)
	case req.Detach:
		return errors.New("--detach prints no replies to make a table of; give --columns to mco jobs watch")
	case f.tails():
		return errors.New("--tail prints lines as they come, and a table comes at the end; use one or the other")
	}
	return cmp.Or(f.checkWhere(req, plan), f.checkTable(req.Agent, req.Action, plan.Outputs()))
}

// finishTable prints a report's table. For a person, the totals follow it.
func (r *report) finishTable(s client.Summary) error {
	if r.flags.onlyErrors && s.ExitCode() == 0 {
		return nil
	}
	t := r.rows.Table()
	if err := t.Sort(r.flags.table.sortBy...); err != nil {
		return err
	}
	r.warnOfHidden()
	if r.flags.table.format == csvFormat {
		if s.Stopped != "" {
			r.warn("stopped early: " + s.Stopped)
		}
		return r.printCSV(t)
	}
	return r.paragraph(r.tableText(t) + "\n" + r.totals(s))
}

// printCSV prints a table as CSV, or adds its rows to the last one if that has the same columns. On a
// terminal, a carriage return is escaped as well.
func (a *app) printCSV(t *sheet.Table) error {
	write := t.WriteCSV
	if slices.Equal(a.csvColumns, t.Columns) {
		write = t.AppendCSV
	}
	a.csvColumns = t.Columns
	if !a.stdout.terminal {
		return write(a.stdout)
	}
	var text strings.Builder
	_ = write(&text) // A Builder takes every write.
	_, err := fmt.Fprint(a.stdout, printable.Text(text.String()))
	return err
}

// tableText aligns a table for a person, without the hidden columns. It also leaves out the last
// column, which holds messages, if there are none.
func (a *app) tableText(t *sheet.Table, hidden ...string) string {
	last := len(t.Columns) - 1
	if !slices.ContainsFunc(t.Rows, func(row []facts.Value) bool { return row[last].Kind() != facts.Null }) {
		hidden = append(hidden, t.Columns[last])
	}
	rows := make([][]string, 1+len(t.Rows))
	for column, heading := range t.Columns {
		if slices.Contains(hidden, heading) {
			continue
		}
		rows[0] = append(rows[0], heading)
		for i, row := range t.Rows {
			text := cellText(row[column])
			if column == last {
				text = strings.TrimSpace(row[column].String())
			}
			rows[1+i] = append(rows[1+i], text)
		}
	}
	layout := table.Layout{Style: func(row, _ int, text string) string {
		if row == 0 {
			return a.stdout.paint(bold, text)
		}
		return text
	}}
	return layout.Format(rows)
}

// cellText returns "-" for no value, and quotes the text that could be taken for none. It drops the
// newline that ends a command's output.
func cellText(cell facts.Value) string {
	if cell.Kind() == facts.Null {
		return "-"
	}
	text, hadNewline := strings.CutSuffix(cell.String(), "\n")
	if hadNewline {
		text = strings.TrimSuffix(text, "\r")
	}
	if bare := strings.TrimSpace(text); bare == "" || bare == "-" {
		return `"` + text + `"`
	}
	return text
}
