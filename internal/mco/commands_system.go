package mco

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/suggest"
)

// systemCommands returns the commands for the shell, service, package, file and process agents.
func systemCommands(a *app) []*cobra.Command {
	return []*cobra.Command{shellCommand(a), serviceCommand(a), packageCommand(a), filemgrCommand(a), fileCommand(a), processCommand(a)}
}

// A hostCall is the request of a command whose flags are the inputs of an action.
type hostCall struct {
	client.Request
	cmd  *cobra.Command
	noop bool
	err  error
}

func newHostCall(cmd *cobra.Command, agent string) *hostCall {
	return &hostCall{Request: client.Request{Agent: agent, Inputs: agents.Inputs{}}, cmd: cmd}
}

// set gives an input. JSON would silently alter text that is not UTF-8, and with
// it the command or the file that is meant.
func (c *hostCall) set(input, text string) {
	if c.Inputs[input] = agents.Text(text); !utf8.ValidString(text) {
		c.err = fmt.Errorf("the %s is not UTF-8 text", input)
	}
}

// textFlag adds a flag that sets the input of the same name. An empty value, as
// from an unset shell variable, must not mean the default: root, or every version.
func (c *hostCall) textFlag(name, short, usage string) {
	c.cmd.Flags().FuncP(name, short, usage, func(text string) error {
		if c.set(name, text); text == "" {
			return errors.New("it is empty")
		}
		return nil
	})
}

func (c *hostCall) noopFlag() {
	c.cmd.Flags().BoolVar(&c.noop, "noop", false, "have each node say what would change, and change nothing")
}

// request returns the finished request for an action.
func (c *hostCall) request(action string) (client.Request, error) {
	if c.Action = action; c.noop {
		c.set("noop", "true")
	}
	return c.Request, c.err
}

func (c *hostCall) send(a *app, flags *callFlags, action string, v view) error {
	req, err := c.request(action)
	if err != nil {
		return usageError(c.cmd, err)
	}
	return a.call(c.cmd.Context(), flags, req, v)
}

// change says what an ok reply did, given the verb's two forms.
func (c *hostCall) change(r client.Result, did, wouldDo string) string {
	changed := decode[struct{ Changed *bool }](r).Changed
	switch {
	case r.Outcome != client.OK || changed == nil:
		return ""
	case !*changed:
		return "no change"
	case c.noop:
		return "would " + wouldDo
	}
	return did
}

// actionAndName reads an action and, before or after it, a name. Where both words
// are actions, the first is.
func actionAndName(cmd *cobra.Command, args, actions []string) (action, name string, err error) {
	i := slices.IndexFunc(args, func(word string) bool { return slices.Contains(actions, word) })
	if i < 0 {
		hint := ""
		for _, word := range args {
			hint += suggest.Hint(word, actions)
		}
		return "", "", usageError(cmd, fmt.Errorf("name one of the actions %s%s", strings.Join(actions, ", "), hint))
	}
	if len(args) == 2 {
		name = args[1-i]
	}
	return args[i], name, nil
}

// noted returns text followed, in brackets, by those notes that are not empty.
func noted(text string, notes ...string) string {
	if notes = slices.DeleteFunc(notes, func(note string) bool { return note == "" }); len(notes) > 0 {
		text += " (" + strings.Join(notes, ", ") + ")"
	}
	return text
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

// byteCount returns "512 B" or "1.5 MiB".
func byteCount(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, unit := float64(n)/1024, 0
	for ; size >= 1024; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}

func serviceCommand(a *app) *cobra.Command {
	actions := []string{"status", "start", "stop", "restart", "reload", "enable", "disable"}
	cmd := &cobra.Command{
		Use: "service {" + strings.Join(actions, "|") + "} NAME", Short: "Inspect, start or stop a service", Args: takes(2, 2),
		Example: `  mco service nginx status
  mco service restart nginx -F role=web --batch 2 --max-failures 0`,
	}
	call := newHostCall(cmd, "service")
	call.noopFlag()
	flags := addCallFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		action, name, err := actionAndName(cmd, args, actions)
		if err != nil {
			return err
		}
		call.set("service", name)
		return call.send(a, flags, action, a.grouped(func(r client.Result) string {
			s := decode[struct {
				Status, Detail string
				Enabled        *bool
			}](r)
			if r.Outcome != client.OK {
				return ""
			}
			text := s.Status
			if s.Enabled != nil {
				text += map[bool]string{true: ", enabled", false: ", not enabled"}[*s.Enabled]
			}
			return noted(text, s.Detail, call.change(r, "changed", action))
		}))
	}
	return cmd
}

func packageCommand(a *app) *cobra.Command {
	named := []string{"status", "install", "update", "uninstall", "purge", "search"}
	others := []string{"checkupdates", "refresh", "count", "md5", "apt_update", "apt_checkupdates", "yum_checkupdates", "yum_clean"}
	cmd := &cobra.Command{
		Use: "package ACTION [NAME]", Short: "Inspect, install or remove a package", Args: takes(1, 2),
		Long: "Inspect, install or remove a package.\n\nActions on a package: " + strings.Join(named, ", ") + "\nOthers: " + strings.Join(others, ", "),
		Example: `  mco package status openssl
  mco package install nginx --version 1.22.1-9 -F role=web
  mco package checkupdates`,
	}
	call := newHostCall(cmd, "package")
	call.textFlag("version", "", "install this `VERSION`")
	call.textFlag("mode", "", "what yum_clean clears: all, metadata, packages or another `MODE`")
	call.noopFlag()
	flags := addCallFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		action, name, err := actionAndName(cmd, args, slices.Concat(named, others))
		switch needsName := slices.Contains(named, action); {
		case err != nil:
			return err
		case needsName && len(args) == 1:
			return usageError(cmd, fmt.Errorf("%s needs the name of a package", action))
		case needsName:
			call.set("package", name)
		case len(args) == 2:
			return usageError(cmd, fmt.Errorf("%s takes no package, and %q was given", action, name))
		}
		v := a.grouped(func(r client.Result) string { return describePackage(call, r, a.verbose) })
		v.noAggregates = !slices.Contains(named, action) || action == "search"
		return call.send(a, flags, action, v)
	}
	return cmd
}

func describePackage(call *hostCall, r client.Result, verbose bool) string {
	type offer struct{ Package, Version, Repo string }
	p := decode[struct {
		Name, Ensure, Arch, Output string
		Outdated                   []offer `json:"outdated_packages"`
		Available                  []offer `json:"available_packages"`
	}](r)
	list := func(offers []offer, noun string) string {
		var rows [][]string
		for _, o := range offers {
			rows = append(rows, []string{o.Package, o.Version, o.Repo})
		}
		return count(len(offers), noun) + "\n" + aligned(rows)
	}
	var text string
	switch {
	case r.Outcome != client.OK:
		return p.Output
	case call.Action == "count":
		n, _ := strconv.Atoi(p.Output) // A node that sends no number has counted none.
		return count(n, "package")
	case call.Action == "md5":
		return p.Output
	case p.Outdated != nil:
		return list(p.Outdated, "update")
	case p.Available != nil:
		return list(p.Available, "version")
	case p.Ensure == "":
		text = call.change(r, "done", "run "+call.Action)
	case p.Arch == "":
		text = noted(p.Name+" "+p.Ensure, call.change(r, "changed", call.Action))
	default:
		text = noted(p.Name+"-"+p.Ensure+"."+p.Arch, call.change(r, "changed", call.Action))
	}
	if verbose || call.Action == "status" {
		text += "\n" + p.Output
	}
	return text
}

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
