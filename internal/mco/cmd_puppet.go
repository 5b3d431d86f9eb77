package mco

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/config"
)

func puppetCommand(a *app) *cobra.Command {
	report := func(name, short, action string, newView func() view) *cobra.Command {
		cmd := &cobra.Command{Use: name, Short: short, Args: takes(0, 0)}
		flags := addCallFlags(cmd)
		cmd.RunE = func(cmd *cobra.Command, _ []string) error {
			return a.call(cmd.Context(), flags, client.Request{Agent: "puppet", Action: action}, newView())
		}
		return cmd
	}
	return parent("puppet", "Run, lock and inspect Puppet on nodes",
		report("status", "Show what Puppet is doing on each node", "status", func() view { return a.successes(describePuppet) }),
		report("count", "Count the nodes in each state", "status", a.puppetCountView),
		report("summary", "Summarize the last runs", "last_run_summary", a.puppetSummaryView),
		puppetLockCommand(a, "disable", "Keep Puppet from running, with MESSAGE as the reason"),
		puppetLockCommand(a, "enable", "Let Puppet run or, with MESSAGE, only where that was the reason"),
		puppetRunOnceCommand(a), puppetRunAllCommand(a), puppetResourceCommand(a),
	)
}

func puppetLockCommand(a *app, action, short string) *cobra.Command {
	cmd := &cobra.Command{Use: action + " [MESSAGE]", Short: short, Args: takes(0, 1), Example: "  mco puppet " + action + " 'kernel upgrade' -C web"}
	in := newInputFlags(cmd)
	in.toggle("noop", noopUsage)
	flags := addCallFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, message := range args {
			if message == "" && action == "enable" {
				return errors.New("the message is empty; leave it out to enable Puppet whatever the reason")
			}
			in.set("message", message)
		}
		return a.call(cmd.Context(), flags, in.request("puppet", action), a.successes(textOutput("status")))
	}
	return cmd
}

func puppetResourceCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "resource TYPE NAME [PROPERTY=VALUE...]", Short: "Apply one resource, on nodes that allow its type", Args: takes(2, -1),
		Example: "  mco puppet resource host db1 ip=10.0.0.5 -C app",
	}
	in := newInputFlags(cmd)
	in.toggle("noop", noopUsage)
	addEnvironmentFlag(in)
	flags := addCallFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		properties, err := parseInputs(append([]string{"type=" + args[0], "name=" + args[1]}, args[2:]...))
		if err != nil {
			return usageError(cmd, err)
		}
		req := in.request("puppet", "resource")
		maps.Copy(properties, req.Inputs) // --noop wins over noop=false.
		req.Inputs = properties
		return a.call(cmd.Context(), flags, req, a.grouped(textOutput("result")))
	}
	return cmd
}

func addEnvironmentFlag(in inputFlags) {
	in.flags.FuncP("environment", "E", "use this Puppet `ENVIRONMENT`", func(text string) error {
		in.set("environment", text)
		return nil
	})
}

// addPuppetRunFlags adds the options of a run, and returns whether --tail is given.
func addPuppetRunFlags(in inputFlags) (tail *bool) {
	for _, option := range [][3]string{
		{"noop", noopUsage, "make changes even where Puppet is set to noop"},
		{"splay", "start after a random delay", "start at once"},
		{"use_cached_catalog", "apply the last catalog, without asking the server", "ask the server even where Puppet is set not to"},
	} {
		in.toggle(option[0], option[1])
		in.flags.BoolFunc("no-"+option[0], option[2], func(text string) error {
			off, err := config.ParseBool(text)
			if off {
				in.set(option[0], "false")
			}
			return err
		})
	}
	in.toggle("force", "start at once, as --no-splay")
	in.text("splaylimit", "splaylimit", "the longest delay, in `SECONDS`")
	in.list("tags", "tags", "apply only the resources with these `TAGS`")
	in.list("skip_tags", "skip_tags", "leave out the resources with these `TAGS`")
	addEnvironmentFlag(in)
	in.toggle("ignoreschedules", "apply resources outside their schedules too")
	in.text("server", "server", "use this Puppet server, as `HOST[:PORT]`, where nodes allow that")
	in.flags.Func("max-wait", "stop waiting for a run after this `TIME` (default 30m)", func(text string) error {
		limit, err := config.ParseDuration(text)
		in.set("timeout", strconv.FormatFloat(limit.Seconds(), 'f', -1, 64))
		return err
	})
	return in.flags.Bool("tail", false, "wait, and show Puppet's output as it comes")
}

func puppetRunOnceCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "runonce", Short: "Start a run and, with --wait, report how it went", Args: takes(0, 0),
		Example: "  mco puppet runonce --wait --noop --tags nginx -C web",
	}
	in := newInputFlags(cmd)
	in.toggle("wait", "wait for each run, and fail if it fails")
	in.toggle("skip_disabled", "succeed, without a run, where Puppet is disabled")
	tail := addPuppetRunFlags(in)
	flags := addCallFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		v := a.successes(textOutput("summary"))
		if *tail {
			in.set("wait", "true")
			v, flags.noProgress = a.tailed(v), true
		}
		return a.call(cmd.Context(), flags, in.request("puppet", "runonce"), v)
	}
	return cmd
}

func puppetRunAllCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "runall N", Short: "Run Puppet everywhere it is enabled, N nodes at a time, and report the runs that fail", Args: takes(1, 1),
		Example: "  mco puppet runall 10 --max-failures 2 -F environment=production",
	}
	in := newInputFlags(cmd)
	var interval time.Duration
	cmd.Flags().Var(durationFlag{&interval}, "rerun", "repeat until interrupted, starting a pass at most this often")
	tail := addPuppetRunFlags(in)
	flags := addCallFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		n, err := strconv.Atoi(args[0])
		switch {
		case err != nil || n < 1:
			return usageError(cmd, fmt.Errorf("runall takes the number of nodes to run at a time, from 1 up, not %q", args[0]))
		case interval > 0 && (flags.json || flags.given.DryRun):
			return usageError(cmd, errors.New("--rerun never ends, so it cannot go with --json or --dry-run; --jsonl streams"))
		}
		in.set("wait", "true")
		in.set("skip_disabled", "true")
		var listed []string
		for {
			next := time.After(interval)
			req := in.request("puppet", "runonce")
			req.Rollout.Concurrency, req.Nodes = n, listed
			if flags.given.Rollout.Canary > 0 {
				// A disabled node would pass as a canary without having run.
				req.Filter.Select = []string{"puppet().enabled=true"}
			}
			v := a.puppetRunsView()
			if *tail {
				v, flags.noProgress = a.tailed(v), true
			}
			plan, err := a.prepare(cmd.Context(), flags, &req)
			if err != nil {
				return err
			}
			summary, err := a.run(cmd.Context(), flags, &req, plan, v)
			if err != nil {
				return err
			}
			if interval == 0 || summary.Stopped != "" {
				return exit(summary.ExitCode())
			}
			// The lock is still held, and stdin and the operator have had their say.
			flags.lock, flags.all, a.yes, listed = "", true, true, req.Nodes
			if !a.waitFor(next) {
				return exit(summary.ExitCode())
			}
		}
	}
	return cmd
}

// waitFor waits for a timer, and reports false if mco is told to stop first or
// has been already.
func (a *app) waitFor(timer <-chan time.Time) bool {
	select {
	case <-timer:
	case <-a.stop:
	}
	select {
	case <-a.stop:
		return false
	default:
		return true
	}
}
