package mco

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/internal/agent/puppettask"
	"example.org/muster/internal/base/taskname"
	"example.org/muster/internal/base/textfile"
)

func newTaskCommand(a *app) *cobra.Command {
	return parent("task", "Run Puppet and Bolt tasks",
		newTaskListCommand(a),
		newTaskShowCommand(a),
		newTaskRunCommand(a),
	)
}

func newTaskListCommand(a *app) *cobra.Command {
	var opts actionOptions
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the nodes' tasks",
		Args:  takes(0, 0),
		RunE:  runWith(a, &opts, runTaskList),
	}
	opts.addFlags(cmd)
	opts.inputs.addBool("private", "also list the private tasks")
	return cmd
}

func runTaskList(ctx context.Context, a *app, opts actionOptions, _ []string) error {
	return a.callAction(ctx, opts, taskname.Agent, "list", a.successes(describeTaskListing))
}

func newTaskShowCommand(a *app) *cobra.Command {
	var opts actionOptions
	cmd := &cobra.Command{
		Use:               "show MODULE[::TASK]",
		Short:             "Describe a task and its parameters",
		Args:              takes(1, 1),
		ValidArgsFunction: a.completeTask,
		RunE:              runWith(a, &opts, runTaskShow),
	}
	opts.addFlags(cmd)
	return cmd
}

func runTaskShow(ctx context.Context, a *app, opts actionOptions, args []string) error {
	opts.inputs.set("task", args[0])
	return a.callAction(ctx, opts, taskname.Agent, "show", a.successes(describeTaskDetails))
}

type taskRunOptions struct {
	actionOptions
	params string
}

func newTaskRunCommand(a *app) *cobra.Command {
	var opts taskRunOptions
	cmd := &cobra.Command{
		Use:   "run MODULE[::TASK] [NAME=VALUE...]",
		Short: "Run a task and show its result",
		Example: `  mco task run service action=status name=nginx -F role=web
  mco task run app::deploy version=1.4 'ports=[80, 443]' --noop -C role::app
  mco task run db::backup --params @backup.json --secret password=sdb://vault/db -I db1`,
		Args:              takes(1, -1),
		ValidArgsFunction: a.completeTask,
		RunE:              runWith(a, &opts, runTaskRun),
	}
	opts.addFlags(cmd)
	opts.inputs.addNoop()
	cmd.Flags().StringVar(&opts.params, "params", "", "parameters as a `JSON` object, or @FILE for one in a file")
	cmd.Flags().Lookup("timeout").Usage = fmt.Sprintf("end the task after this long (default: %ds)",
		puppettask.DefaultTimeout)
	return cmd
}

func runTaskRun(ctx context.Context, a *app, opts taskRunOptions, args []string) error {
	if !taskname.Valid(taskname.Full(args[0])) {
		name, _, _ := strings.Cut(args[0], "=")
		return usageError(fmt.Errorf("%.80q is not a task's name, such as service or app::deploy", name))
	}
	parameters, err := taskParameters(opts.params, args[1:])
	if err != nil {
		return usageError(err)
	}
	if timeout := opts.call.given.Timeout; timeout > 0 {
		opts.inputs.setSeconds(taskname.TimeoutInput, timeout)
		opts.call.given.Timeout += killTime
	}
	secrets := map[string]string{}
	for parameter, reference := range opts.call.given.Secrets {
		secrets[taskname.InputName(parameter)] = reference
	}
	opts.call.given.Secrets = secrets
	req := client.Task(args[0], parameters)
	maps.Copy(req.Inputs, opts.inputs.values)
	return a.call(ctx, opts.call, req, a.grouped(describeTaskReply))
}

// taskParameters joins the value of --params and the NAME=VALUE arguments.
func taskParameters(params string, words []string) (agents.Inputs, error) {
	parameters, err := parseInputs(words)
	text := []byte(params)
	if path, isFile := strings.CutPrefix(params, "@"); isFile && err == nil {
		text, err = textfile.Read(path)
	}
	if err != nil || params == "" {
		return parameters, err
	}
	// The decoder's own error could quote a sensitive value.
	var object agents.Inputs
	if json.Unmarshal(text, &object) != nil || object == nil {
		return nil, errors.New(`--params must be a JSON object, such as {"name": "nginx"}, or @FILE for one in a file`)
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if parameters[name] != nil {
			return nil, fmt.Errorf("the parameter %q is given twice", name)
		}
		parameters[name] = object[name]
	}
	return parameters, nil
}

// completeTask completes a task's name and then, for mco task run, its parameters.
func (a *app) completeTask(
	cmd *cobra.Command, args []string, typed string,
) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 && cmd.Name() != "run" {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	call := []string{taskname.Agent}
	if len(args) > 0 {
		call = slices.Concat(call, []string{taskname.Full(args[0])}, args[1:])
	}
	words, directive := a.completeCall(cmd, call, typed)
	return slices.DeleteFunc(words, func(word cobra.Completion) bool {
		word, _, _ = strings.Cut(word, "\t")
		isFlag := word == taskname.NoopInput+"=" || word == taskname.TimeoutInput+"="
		return isFlag || len(args) == 0 && !taskname.Valid(word)
	}), directive
}
