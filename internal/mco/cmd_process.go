package mco

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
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

func processCommand(a *app) *cobra.Command {
	const known = "PID, PPID, USER, VSZ, RSS, STATE, TTY, COMMAND"
	cmd := &cobra.Command{
		Use: "list [PATTERN]", Short: "List the processes whose command line matches a regular expression", Args: takes(0, 1),
		Example: `  mco process list 'nginx|haproxy' --fields PID,RSS,COMMAND`,
	}
	call := newHostCall(cmd, "process")
	call.textFlag("user", "u", "only the processes of this `USER`")
	zombies := cmd.Flags().BoolP("zombies", "z", false, "only zombies")
	fields := cmd.Flags().StringSlice("fields", []string{"PID", "USER", "VSZ", "COMMAND"}, "the `COLUMNS`, of "+known)
	silent := cmd.Flags().Bool("silent", false, "print only the totals")
	flags := addCallFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for i, field := range *fields {
			if (*fields)[i] = strings.ToUpper(strings.TrimSpace(field)); !slices.Contains(strings.Split(known, ", "), (*fields)[i]) {
				return usageError(cmd, fmt.Errorf("unknown field %q; there are %s", field, known))
			}
		}
		if len(args) == 1 {
			call.set("pattern", args[0])
		}
		if *zombies {
			call.Inputs["just_zombies"] = json.RawMessage("true")
		}
		return call.send(a, flags, "list", a.processView(*fields, *silent))
	}
	return parent("process", "List processes", cmd)
}

// processView prints each node's table as it comes: no two are alike.
func (a *app) processView(fields []string, silent bool) view {
	var hosts, processes int
	var resident, virtual int64
	return view{
		noAggregates: true,
		result: func(r client.Result) {
			rows := [][]string{slices.Clone(fields)}
			for _, p := range decode[struct{ Pslist []processEntry }](r).Pslist {
				processes, resident, virtual = processes+1, resident+p.RSS, virtual+p.VSize
				values, row := p.fields(), make([]string, len(fields))
				for i, field := range fields {
					row[i] = values[field]
				}
				rows = append(rows, row)
			}
			if len(rows) == 1 {
				return
			}
			if hosts++; !silent {
				_ = a.paragraph(a.groupHeading([]string{r.Sender}, r.Outcome) + indented(aligned(rows), "    ")) // The account reports a stdout that fails.
			}
		},
		finish: func(client.Summary) {
			_ = a.paragraph(labelled([][2]string{ // The account reports a stdout that fails.
				{"Matched hosts", strconv.Itoa(hosts)}, {"Matched Processes", strconv.Itoa(processes)},
				{"Resident Size", byteCount(resident)}, {"Virtual Size", byteCount(virtual)},
			}))
		},
	}
}
