package mco

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

// killTime is how long past a command's timeout its node may need to end it.
const killTime = 6 * time.Second

func shellCommand(a *app) *cobra.Command {
	return parent("shell", "Run a command, or manage background jobs",
		shellRunCommand(a), shellStartCommand(a), shellWatchCommand(a), shellStatusCommand(a), shellListCommand(a), shellKillCommand(a))
}

// A shellReply has the outputs of run and of status, and an entry of list.
type shellReply struct {
	Stdout, Stderr, Status, Signal string
	Handle, Command, Caller        string
	ExitCode                       *int
	Started                        int64
	Truncated, More                bool
	TimedOut                       bool   `json:"timed_out"`
	StdoutExact                    []byte `json:"stdout_base64"`
	StderrExact                    []byte `json:"stderr_base64"`
	StdoutOffset                   int64  `json:"stdout_offset"`
	StderrOffset                   int64  `json:"stderr_offset"`
}

// streams returns the exact output; bytes that are not text get escaped in print.
func (s shellReply) streams() (stdout, stderr string) {
	return cmp.Or(string(s.StdoutExact), s.Stdout), cmp.Or(string(s.StderrExact), s.Stderr)
}

func (s shellReply) text() string {
	stdout, stderr := s.streams()
	text := indented(stdout, "") + indented(stderr, "stderr: ")
	if s.Truncated || s.More {
		text += "(there was more output than this)\n"
	}
	return text
}

// state describes a job in a word or two.
func (s shellReply) state() string {
	switch {
	case s.Status == "failed":
		return "lost its supervisor"
	case s.TimedOut:
		return "timed out"
	case s.Signal != "":
		return "was ended by signal " + s.Signal
	case s.ExitCode != nil:
		return fmt.Sprintf("exited with status %d", *s.ExitCode)
	}
	return s.Status
}

// newShellCall adds the flags that run and start share.
func newShellCall(cmd *cobra.Command) *hostCall {
	call := newHostCall(cmd, "shell")
	call.textFlag("user", "u", "run as this `USER`")
	call.textFlag("cwd", "", "run in this `DIRECTORY`, not in /")
	call.textFlag("shell", "", "the `INTERPRETER`: sh, bash, cmd, powershell or pwsh")
	cmd.Flags().FuncP("env", "e", "set a variable, as `NAME=VALUE`; for a secret, use --secret env.NAME=sdb://...", func(text string) error {
		name, value, found := strings.Cut(text, "=")
		if call.set("env."+name, value); !found || name == "" {
			return errors.New("must be NAME=VALUE")
		}
		return nil
	})
	call.noopFlag()
	return call
}

func (c *hostCall) setSeconds(input string, d time.Duration) {
	c.set(input, strconv.FormatFloat(d.Seconds(), 'f', -1, 64))
}

func shellRunCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "run [--] COMMAND...", Short: "Run a command and show its output", Args: takes(1, -1),
		Example: `  mco shell run uptime -F role=web
  mco shell run --tail --timeout 30m -I build01 -- make -C /srv/app`,
	}
	call := newShellCall(cmd)
	tail := cmd.Flags().Bool("tail", false, "show lines as they are written")
	flags := addCallFlags(cmd)
	cmd.Flags().Lookup("timeout").Usage = "end the command after this long (default: 180s)"
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		call.set("command", strings.Join(args, " "))
		if limit := &flags.given.Timeout; *limit > 0 {
			call.setSeconds("timeout", *limit)
			*limit += killTime
		}
		if *tail && !call.noop && !flags.onlyErrors {
			lines := a.newLineLabeller()
			flags.noProgress = true
			return call.send(a, flags, "run", view{output: lines.write, result: func(r client.Result) { lines.flush(r.Sender) }})
		}
		return call.send(a, flags, "run", a.grouped(func(r client.Result) string {
			if text := decode[shellReply](r).text(); text != "" {
				return text
			}
			return call.change(r, "(no output)", "run")
		}))
	}
	return cmd
}

func shellStartCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "start [--] COMMAND...", Short: "Start a command as a job, and print its handle", Args: takes(1, -1)}
	call := newShellCall(cmd)
	var limit time.Duration
	cmd.Flags().Var(durationFlag{&limit}, "kill-after", "end the job after this long")
	flags := addCallFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if call.set("command", strings.Join(args, " ")); limit > 0 {
			call.setSeconds("timeout", limit)
		}
		return call.send(a, flags, "start", a.grouped(func(r client.Result) string {
			return call.change(r, "started "+decode[shellReply](r).Handle, "start")
		}))
	}
	return cmd
}

func shellStatusCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "status HANDLE", Short: "Show a job's output so far, and its state", Args: takes(1, 1)}
	call, flags := newHostCall(cmd, "shell"), addCallFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		call.set("handle", args[0])
		return call.send(a, flags, "status", a.grouped(func(r client.Result) string {
			job := decode[shellReply](r)
			return job.text() + strings.TrimPrefix(noted("", job.state()), " ")
		}))
	}
	return cmd
}

func shellKillCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "kill HANDLE", Short: "End a job and all that it started", Args: takes(1, 1)}
	call := newHostCall(cmd, "shell")
	call.noopFlag()
	flags := addCallFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		call.set("handle", args[0])
		return call.send(a, flags, "kill", a.grouped(func(r client.Result) string {
			return noted(decode[shellReply](r).state(), call.change(r, "changed", "kill"))
		}))
	}
	return cmd
}

func shellListCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the jobs, oldest first", Args: takes(0, 0)}
	call, flags := newHostCall(cmd, "shell"), addCallFlags(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		return call.send(a, flags, "list", a.grouped(func(r client.Result) string {
			jobs := decode[struct{ Jobs map[string]shellReply }](r).Jobs
			var rows [][]string
			for _, handle := range slices.SortedFunc(maps.Keys(jobs), func(x, y string) int {
				return cmp.Or(cmp.Compare(jobs[x].Started, jobs[y].Started), cmp.Compare(x, y))
			}) {
				job := jobs[handle]
				rows = append(rows, []string{handle, time.Unix(job.Started, 0).Format("2006-01-02 15:04"), job.Caller, job.state(), job.Command})
			}
			if rows == nil && r.Outcome == client.OK {
				return "no jobs"
			}
			return aligned(rows)
		}))
	}
	return cmd
}

func shellWatchCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "watch HANDLE...", Short: "Follow jobs to their end; Ctrl-C leaves them running", Args: takes(1, -1)}
	flags := addSeriesFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, handles []string) error {
		ctx := cmd.Context()
		s, err := a.newSeries(ctx, flags, client.Request{Agent: "shell", Action: "status", Inputs: agents.Inputs{"handle": agents.Text(handles[0])}})
		if err != nil {
			return err
		}
		firsts, jobs, err := s.findJobs(ctx, handles)
		if err != nil {
			return err
		}
		var lines *lineLabeller
		if !flags.machine() && !flags.onlyErrors {
			lines = a.newLineLabeller()
		}
		return s.finish(firsts, -1, view{}, nil, func(r client.Result) client.Result {
			// A node's outcome is that of its first job to fail, or else of its last.
			for _, handle := range jobs[r.Sender] {
				if last := s.follow(ctx, r.Sender, handle, lines); r.Outcome == client.OK {
					r = last
				}
			}
			return r
		})
	}
	return cmd
}

// jobInputs asks for a job's status from two offsets.
func jobInputs(handle string, stdout, stderr int64, wait time.Duration) agents.Inputs {
	number := func(n int64) []byte { return strconv.AppendInt(nil, n, 10) }
	return agents.Inputs{"handle": agents.Text(handle), "stdout_offset": number(stdout), "stderr_offset": number(stderr), "wait": number(int64(wait.Seconds()))}
}

// pastAllOutput is an offset that asks for a job's state alone.
const pastAllOutput = math.MaxInt32

// findJobs returns one result for each node that has a job or could not say, and
// each node's handles.
func (s *series) findJobs(ctx context.Context, handles []string) ([]client.Result, map[string][]string, error) {
	firsts, jobs := map[string]client.Result{}, map[string][]string{}
	for _, handle := range handles {
		results, err := s.askAll(ctx, jobInputs(handle, pastAllOutput, pastAllOutput, 0))
		if err != nil {
			return nil, nil, err
		}
		results = slices.DeleteFunc(results, func(r client.Result) bool {
			return r.Outcome == client.Failed && strings.HasPrefix(r.Message, "there is no job ")
		})
		if len(results) == 0 {
			return nil, nil, fmt.Errorf("no node has the job %s; mco shell list shows those there are", handle)
		}
		for _, r := range results {
			if jobs[r.Sender] = append(jobs[r.Sender], handle); r.Outcome != client.OK || len(jobs[r.Sender]) == 1 {
				firsts[r.Sender] = r
			}
		}
	}
	return slices.Collect(maps.Values(firsts)), jobs, nil
}

// follow returns a job's last status, as a failure unless it succeeded. Without
// lines to print the output, that status holds it from the start.
func (s *series) follow(ctx context.Context, node, handle string, lines *lineLabeller) client.Result {
	const longestPoll, shortestPoll = 20 * time.Second, 500 * time.Millisecond
	wait := min(longestPoll, cmp.Or(s.req.Timeout/2, longestPoll))
	job := shellReply{StdoutOffset: pastAllOutput, StderrOffset: pastAllOutput}
	if lines != nil {
		job = shellReply{}
		defer lines.flush(node)
	}
	for {
		pause := time.After(shortestPoll)
		r := s.ask(ctx, node, jobInputs(handle, job.StdoutOffset, job.StderrOffset, wait))
		if r.Outcome != client.OK {
			return r
		}
		if job = decode[shellReply](r); lines != nil {
			stdout, stderr := job.streams()
			lines.write(client.Output{Sender: node, Data: []byte(stdout)})
			lines.write(client.Output{Sender: node, Data: []byte(stderr), Stderr: true})
		}
		if job.More {
			continue
		}
		if job.Status == "running" || job.Status == "starting" {
			<-pause
			continue
		}
		if lines == nil {
			r = s.ask(ctx, node, jobInputs(handle, 0, 0, 0))
		}
		if r.Outcome == client.OK && (job.ExitCode == nil || *job.ExitCode != 0 || job.TimedOut) {
			r = failure(r, errors.New("the job "+job.state()))
		}
		return r
	}
}

// A lineLabeller prints live output in whole lines, each under the name of its
// node and stream. It is safe for concurrent use.
type lineLabeller struct {
	out     *stream
	mu      sync.Mutex
	partial map[lineSource][]byte
}

type lineSource struct {
	node   string
	stderr bool
}

// longestLine bounds what is held for a node that never ends its line.
const longestLine = 1 << 20

func (a *app) newLineLabeller() *lineLabeller {
	return &lineLabeller{out: a.stdout, partial: map[lineSource][]byte{}}
}

func (l *lineLabeller) write(o client.Output) {
	l.mu.Lock()
	defer l.mu.Unlock()
	source := lineSource{o.Sender, o.Stderr}
	held := append(l.partial[source], o.Data...)
	whole := 0
	if i := bytes.LastIndexByte(o.Data, '\n'); i >= 0 {
		whole = len(held) - len(o.Data) + i + 1
	} else if len(held) > longestLine {
		for whole = len(held) - 1; whole > len(held)-utf8.UTFMax && !utf8.RuneStart(held[whole]); {
			whole--
		}
	}
	if whole > 0 {
		l.print(source, held[:whole])
		held = bytes.Clone(held[whole:])
	}
	l.partial[source] = held
}

// flush prints a node's last lines, if they had no end.
func (l *lineLabeller) flush(node string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, source := range []lineSource{{node, false}, {node, true}} {
		l.print(source, l.partial[source])
		delete(l.partial, source)
	}
}

func (l *lineLabeller) print(source lineSource, text []byte) {
	label := l.out.paint(faint, "stdout:")
	if source.stderr {
		label = l.out.paint(yellow, "stderr:")
	}
	label = l.out.paint(cyan, source.node) + " " + label + " "
	var b strings.Builder
	for line := range strings.Lines(string(text)) {
		b.WriteString(label + printable.Line(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")) + "\n")
	}
	fmt.Fprint(l.out, b.String())
}
