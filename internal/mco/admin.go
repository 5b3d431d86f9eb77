package mco

import (
	"context"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/data/secrets"
	"example.org/muster/internal/enrol"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
)

// asAdmin makes a command of work that an administrator does.
func (a *app) asAdmin(work func(ctx context.Context, admin *enrol.Admin, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cfg, err := a.config()
		if err != nil {
			return err
		}
		if err := secrets.ResolveConfig(cmd.Context(), cfg); err != nil {
			return err
		}
		admin := enrol.NewAdmin(cfg, trust.Options{Passphrase: a.passphrase, Warn: a.warn})
		defer admin.Close()
		return work(cmd.Context(), admin, args)
	}
}

// printRecords prints records as a JSON array, or as a table under a heading
// whose columns are separated by tabs.
func printRecords[T any](a *app, asJSON bool, records []T, heading string, cells func(T) []string) error {
	if asJSON {
		return a.printJSON(append([]T{}, records...))
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, heading)
	for _, record := range records {
		fmt.Fprintln(table, printable.Line(strings.Join(cells(record), "\t")))
	}
	return table.Flush()
}

// inUTC returns the zero time for a time that is not known.
func inUTC(m protocol.Millis) time.Time {
	if m == 0 {
		return time.Time{}
	}
	return m.Time().UTC().Truncate(time.Second)
}

func toMinute(t time.Time) string {
	if t.IsZero() {
		return "unknown"
	}
	return t.Local().Format("2006-01-02 15:04")
}
