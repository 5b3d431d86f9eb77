package mco

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.org/muster/client"
	"example.org/muster/filter"
	"example.org/muster/internal/config"
)

// selectFlags are the flags that select a command's targets. [app.selection] reads them.
type selectFlags struct {
	chosen    client.Selection
	nodesFile string
	method    string
	options   []string
	all       bool
	// confirmed is set by a command that repeats a call which was already allowed.
	confirmed bool
	// set is the command's flag set. It is nil if the command has no flags that call nodes.
	set *pflag.FlagSet
}

// typed reports whether a flag is on the command line, and not only in MCOLLECTIVE_EXTRA_OPTS.
func (f *selectFlags) typed(name string) bool { return f.set != nil && f.set.Changed(name) }

// wholeFleetAllowed reports whether the operator has asked for every node. An --all in the
// environment does not count, because it would also cover every later slip.
func (f *selectFlags) wholeFleetAllowed() bool { return f.confirmed || f.all && f.typed("all") }

func addSelectFlags(cmd *cobra.Command) *selectFlags {
	f, flags := &selectFlags{set: cmd.Flags()}, cmd.Flags()
	addFilterFlags(flags, &f.chosen.Filter)

	defer section(flags, "Targets")()
	flags.Var(wordFlag{&f.nodesFile}, "nodes", "only the nodes in this `FILE` of names or --json output; - is stdin")
	flags.BoolVar(&f.all, "all", false, "every node; an action that can change things needs this or a filter")
	f.addFleetFlags(flags)
	flags.StringArrayVar(&f.options, "disc-option", nil, "the `FILE` of --disc-method flatfile (--do)")
	return f
}

func addFilterFlags(flags *pflag.FlagSet, spec *filter.Spec) {
	defer section(flags, "Filters")()
	flags.StringArrayVarP(&spec.Facts, "with-fact", "F", nil, "nodes whose fact passes this `TEST`, such as role=web")
	flags.StringArrayVarP(&spec.Classes, "with-class", "C", nil, "nodes with this `CLASS` or /pattern/")
	flags.StringArrayVarP(&spec.Agents, "with-agent", "A", nil, "nodes with this `AGENT` or /pattern/")
	flags.StringArrayVarP(&spec.Identities, "with-identity", "I", nil,
		"nodes with this `NAME` or /pattern/; repeats are alternatives")
	flags.StringArrayVarP(&spec.With, "with", "W", nil,
		"nodes with all these `TERMS`: facts and classes, between spaces")
	flags.StringArrayVarP(&spec.Select, "select", "S", nil, "nodes that match this `EXPRESSION` of and, or and not")
}

// addFleetFlags adds the flags that say where and how nodes are discovered.
func (f *selectFlags) addFleetFlags(flags *pflag.FlagSet) {
	flags.BoolFunc("online", "leave down nodes out", func(text string) error {
		on, err := config.ParseBool(text)
		f.chosen.Online = &on
		return err
	})
	flags.VarP(wordFlag{&f.chosen.Collective}, "target", "T", "the `COLLECTIVE` to address")
	flags.Var(wordFlag{&f.method}, "disc-method", "find nodes by this `METHOD`: roster, mc, flatfile or stdin (--dm)")
	flags.Var(durationFlag{&f.chosen.DiscoveryTimeout}, "discovery-timeout", "how long the mc method listens (--dt)")
}

// outputFlags are the flags that control how results are printed. [app.report] reads them.
type outputFlags struct {
	json, jsonl      bool
	onlyErrors       bool
	noProgress, sort bool
	display          string // "", "ok", "failed" or "all".
	where            whereFlag
	table            tableFlags
}

func addOutputFlags(cmd *cobra.Command) *outputFlags {
	f, flags := new(outputFlags), cmd.Flags()
	defer section(flags, "Output")()
	flags.BoolVarP(&f.json, "json", "j", false, "print one JSON document")
	flags.BoolVar(&f.jsonl, "jsonl", false, "print each result as a line of JSON")
	flags.BoolVar(&f.onlyErrors, "only-errors", false, "print nothing if all is ok")
	flags.Func("display", "show the replies of these `NODES`: ok, failed or all", func(text string) error {
		f.display = strings.ToLower(text)
		if !slices.Contains([]string{"ok", "failed", "all"}, f.display) {
			return errors.New("must be ok, failed or all")
		}
		return nil
	})
	flags.BoolVar(&f.sort, "sort", false, "print results by name, at the end")
	flags.BoolVar(&f.noProgress, "no-progress", false, "show no progress bar (--np)")
	cmd.MarkFlagsMutuallyExclusive("json", "jsonl")
	return f
}

// machine reports whether stdout is JSON or a table, in place of the command's own text.
func (f *outputFlags) machine() bool { return f.json || f.jsonl || f.table.isSet() }

// callFlags are all the flags of a command that runs an action.
type callFlags struct {
	*selectFlags
	*outputFlags
	// given holds the request fields that flags set: the rollout, timeouts, secrets and job options.
	given   client.Request
	lock    string
	propose proposeFlags
	// held is the lock of --lock, once prepare has taken it.
	held *client.Lock
}

// addCallFlags gives cmd the flags that [app.call] reads.
func addCallFlags(cmd *cobra.Command) *callFlags { return addRunFlags(cmd, addSelectFlags(cmd)) }

// addRunFlags is addCallFlags without the flags that select targets. A command that finds its own
// targets passes new(selectFlags).
func addRunFlags(cmd *cobra.Command, selection *selectFlags) *callFlags {
	f, flags := &callFlags{selectFlags: selection}, cmd.Flags()
	f.set = flags
	req, r := &f.given, &f.given.Rollout
	end := section(flags, "Rollout")
	flags.Var(amountFlag{&r.Batch}, "batch", "call this many nodes at a time")
	flags.Func("batch-sleep", "pause this `TIME` between batches", func(text string) error {
		r.BatchSleep = new(time.Duration)
		return durationFlag{r.BatchSleep}.Set(text)
	})
	flags.Var(wordFlag{&r.BatchBy}, "batch-by", "call the nodes that share a value of this `FACT` together")
	flags.Func("concurrency", "keep at most `N` nodes running", setCount(&r.Concurrency))
	flags.Func("canary", "call `N` nodes first, and go on only if all are ok", setCount(&r.Canary))
	flags.Var(amountFlag{&r.MaxFailures}, "max-failures",
		"go on until more than this many have failed (default: 0, or 100% if read-only)")
	flags.Var(amountFlag{&r.Limit}, "limit", "call only this many of the matching nodes (--ln)")
	flags.BoolFuncP("one", "1", "call only one", func(text string) error {
		one, err := config.ParseBool(text)
		if one {
			r.Limit = client.Count(1)
		}
		return err
	})
	flags.Func("limit-seed", "choose them at random, repeatably, from this `NUMBER`", func(text string) error {
		seed, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return errors.New("must be a whole number")
		}
		r.LimitSeed = &seed
		return nil
	})
	flags.BoolVar(&req.DryRun, "dry-run", false, "show the inputs, targets, batches and denials, and run nothing")
	end()

	end = section(flags, "Call")
	flags.VarP(
		durationFlag{&req.Timeout},
		"timeout",
		"t",
		"how long to wait for each node (default: the action's limit and 2s)",
	)
	flags.Var(durationFlag{&req.TTL}, "ttl", "how long a request stays valid")
	flags.Func("secret", "have each node fetch an input, given as `INPUT=sdb://PROFILE/KEY`", f.addSecret)
	flags.BoolVar(&req.Detach, "detach", false, "print the job's id and do not wait (--nr)")
	flags.Var(durationFlag{&req.Queue}, "queue", "have down nodes run it if they return within this time")
	flags.Var(wordFlag{&f.lock}, "lock", "exit 4 if another run holds this name")
	flags.Bool("threaded", false, "")
	flags.String("publish_timeout", "", "")
	flags.Func("reply-to", "", func(string) error { return errors.New("use --detach, then mco jobs show") })
	// Those three are MCollective's flags, which scripts may still pass.
	for _, name := range []string{"threaded", "publish_timeout", "reply-to"} {
		flags.Lookup(name).Hidden = true
	}
	end()
	addReasonFlag(cmd)
	f.propose.add(cmd)
	f.outputFlags = addReplyFlags(cmd)
	return f
}

// addSecret records a --secret flag, and leaves validation to [callFlags.checkSecrets]. The flag
// parser quotes the value in its errors, which would reveal a secret that was given in place of a
// reference.
func (f *callFlags) addSecret(text string) error {
	if f.given.Secrets == nil {
		f.given.Secrets = map[string]string{}
	}
	input, reference, found := strings.Cut(text, "=")
	if !found {
		input = ""
	}
	f.given.Secrets[input] = reference
	return nil
}

func (f *callFlags) checkSecrets() error {
	if _, unnamed := f.given.Secrets[""]; unnamed {
		return errors.New("--secret takes INPUT=sdb://PROFILE/KEY or INPUT=data://KEY")
	}
	return nil
}

// addJSONFlag adds --json to a command that prints one document and not a result for each node.
func addJSONFlag(cmd *cobra.Command, value *bool) {
	cmd.Flags().BoolVarP(value, "json", "j", false, "print one JSON document")
}

// jsonOptions are the options of a command whose only flag is --json.
type jsonOptions struct{ json bool }
