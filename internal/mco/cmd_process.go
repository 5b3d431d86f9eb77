package mco

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/table"
)

type processEntry struct {
	PID, PPID                     int
	Username, Cmdline, State, TTY string
	VSize, RSS                    int64
}

func (p processEntry) fields() map[string]string {
	return map[string]string{
		"PID": strconv.Itoa(p.PID), "PPID": strconv.Itoa(p.PPID), "USER": p.Username, "COMMAND": p.Cmdline,
		"STATE": p.State, "TTY": p.TTY, "VSZ": byteCount(p.VSize), "RSS": byteCount(p.RSS),
	}
}

const processFields = "PID, PPID, USER, VSZ, RSS, STATE, TTY, COMMAND"

func newProcessCommand(a *app) *cobra.Command {
	return parent("process", "List processes", newProcessListCommand(a))
}

type processListOptions struct {
	actionOptions
	fields          []string
	zombies, silent bool
}

func newProcessListCommand(a *app) *cobra.Command {
	var opts processListOptions
	cmd := &cobra.Command{
		Use:     "list [PATTERN]",
		Short:   "List the processes whose command line matches a regular expression",
		Example: `  mco process list 'nginx|haproxy' --fields PID,RSS,COMMAND`,
		Args:    takes(0, 1),
		RunE:    runWith(a, &opts, runProcessList),
	}
	opts.addFlags(cmd)
	opts.inputs.addNonEmpty("user", "u", "only the processes of this `USER`")
	flags := cmd.Flags()
	flags.BoolVarP(&opts.zombies, "zombies", "z", false, "only zombies")
	flags.StringSliceVar(&opts.fields, "fields", defaultProcessFields(), "the `COLUMNS`, of "+processFields)
	flags.BoolVar(&opts.silent, "silent", false, "print only the totals")
	return cmd
}

func defaultProcessFields() []string { return []string{"PID", "USER", "VSZ", "COMMAND"} }

func runProcessList(ctx context.Context, a *app, opts processListOptions, args []string) error {
	var fields []string
	for _, given := range opts.fields {
		field := strings.ToUpper(strings.TrimSpace(given))
		if !slices.Contains(strings.Split(processFields, ", "), field) {
			return usageError(fmt.Errorf("unknown field %q; there are %s", given, processFields))
		}
		fields = append(fields, field)
	}
	if len(args) == 1 {
		opts.inputs.set("pattern", args[0])
	}
	if opts.zombies {
		opts.inputs.values["just_zombies"] = json.RawMessage("true")
	}
	return a.callAction(ctx, opts.actionOptions, "process", "list", a.processView(fields, opts.silent))
}

// processView prints each node's table as it arrives. Process lists always differ, so grouping them
// would gain nothing.
func (a *app) processView(fields []string, silent bool) view {
	var hosts, processes int
	var resident, virtual int64
	return view{
		noAggregates: true,
		result: func(r client.Result) {
			rows := [][]string{fields}
			for _, p := range decode[struct{ Pslist []processEntry }](r).Pslist {
				processes++
				resident += p.RSS
				virtual += p.VSize
				values, row := p.fields(), make([]string, len(fields))
				for i, field := range fields {
					row[i] = values[field]
				}
				rows = append(rows, row)
			}
			if len(rows) == 1 {
				return
			}
			hosts++
			if !silent {
				a.printBlock(a.groupHeading([]string{r.Sender}, r.Outcome) + indented(table.Format(rows), "    "))
			}
		},
		finish: func(client.Summary) {
			a.printBlock(labelled([][2]string{
				{"Matched hosts", strconv.Itoa(hosts)}, {"Matched Processes", strconv.Itoa(processes)},
				{"Resident Size", byteCount(resident)}, {"Virtual Size", byteCount(virtual)},
			}))
		},
	}
}
