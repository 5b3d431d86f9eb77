package mco

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/client"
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
