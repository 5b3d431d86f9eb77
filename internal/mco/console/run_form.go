package console

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/client"
)

// A callForm is the form of one action, read into a request.
type callForm struct {
	*formReader
	Action  offeredAction
	request client.Request
	lock    string
	// typed holds the text of each input that has a value.
	typed map[string]string
}

// readCallForm reads the fields that do not select targets.
func readCallForm(f *formReader, action offeredAction, sel client.Selection) *callForm {
	form := &callForm{formReader: f, Action: action, lock: f.lock(), typed: map[string]string{}}
	f.public.Set("action", action.ID)
	form.request = client.Request{
		Selection: sel, Agent: action.Agent, Action: action.Name, Inputs: agents.Inputs{},
		Reason: f.reason(), Timeout: f.duration("timeout"), Queue: f.duration("queue"),
		Rollout: client.Rollout{
			Canary: f.count("canary"), Batch: f.amount("batch"), BatchBy: f.text("batch-by"),
			Concurrency: f.count("concurrency"), MaxFailures: f.amount("max-failures"), Limit: f.limit(),
		},
	}
	if f.text("batch-sleep") != "" {
		form.request.Rollout.BatchSleep = new(f.duration("batch-sleep"))
	}
	if form.lock != "" && form.request.Queue > 0 {
		f.check("queue", errors.New("a call under a lock cannot be queued"))
	}
	form.readInputs()
	return form
}

func (form *callForm) readInputs() {
	declared := form.Action.Input
	for _, name := range inputOrder(declared) {
		if text, given := form.input(name, declared[name]); given {
			form.typed[name] = text
		}
		field := secretPrefix + name
		if reference := strings.TrimSpace(form.raw(field)); reference != "" && form.addSecret(field, name, reference) {
			form.public.Set(field, reference)
		}
	}
	form.readLines("inputs", form.addInput)
	form.readLines("secrets", func(name, reference string) bool {
		return form.addSecret("secrets", name, strings.TrimSpace(reference))
	})
	for name, text := range form.typed {
		form.request.Inputs[name] = agents.Text(text)
	}
	for _, name := range inputOrder(declared) {
		if isRequired(declared[name]) && !form.has(name) && !form.hasKeyOf(name) {
			form.Missing = append(form.Missing, name)
		}
	}
}

func (form *callForm) has(name string) bool {
	_, typed := form.typed[name]
	return typed || form.request.Secrets[name] != ""
}

func (form *callForm) hasKeyOf(hash string) bool {
	names := slices.AppendSeq(slices.Collect(maps.Keys(form.typed)), maps.Keys(form.request.Secrets))
	return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, hash+".") })
}

// readLines reads a field of NAME=VALUE lines. add reports whether its line may be public.
func (form *callForm) readLines(field string, add func(name, value string) (public bool)) {
	var kept []string
	for i, line := range strings.Split(form.raw(field), "\n") {
		name, value, found := strings.Cut(line, "=")
		name = strings.TrimSpace(name)
		switch {
		case strings.TrimSpace(line) == "":
		case !found || name == "":
			form.check(field, fmt.Errorf("line %d is not NAME=VALUE", i+1))
		case add(name, value):
			kept = append(kept, name+"="+value)
		}
	}
	if len(kept) > 0 {
		form.public.Set(field, strings.Join(kept, "\n"))
	}
}

// checkName refuses an input that the action lacks, or that the form already has.
func (form *callForm) checkName(name string) error {
	if form.has(name) {
		return fmt.Errorf("the input %q is given twice", name)
	}
	_, err := form.Action.Check(nil, name)
	if refusal, ok := errors.AsType[*agents.Error](err); ok && refusal.Status == agents.MissingInput {
		return nil
	}
	return err
}

func (form *callForm) addInput(name, text string) (public bool) {
	err := form.checkName(name)
	if err != nil {
		form.check("inputs", err)
		return false
	}
	form.typed[name] = text
	return !form.Action.Sensitive(name)
}

func (form *callForm) addSecret(field, name, reference string) (public bool) {
	err := checkReference(reference)
	if err == nil {
		err = form.checkName(name)
	}
	if err != nil {
		form.check(field, err)
		return false
	}
	if form.request.Secrets == nil {
		form.request.Secrets = map[string]string{}
	}
	form.request.Secrets[name] = reference
	return true
}

// makeNoop turns the call into one that only reports what would change.
func (form *callForm) makeNoop() error {
	if !form.Action.HasNoop() {
		return fmt.Errorf("%s has no noop input on some of its nodes", form.Action.ID)
	}
	form.typed[noopInput], form.request.Inputs[noopInput] = "true", agents.Text("true")
	return nil
}

// checkPause refuses a pause that looks careful, but has no batches to come between.
func (form *callForm) checkPause(fleet *client.Client) {
	pause := form.request.Rollout.BatchSleep
	if pause != nil && *pause > 0 && !fleet.CanStop(form.request) {
		form.check("batch-sleep", errors.New("there are no batches to pause between"))
	}
}

// Fields returns the action's inputs in the order in which the form shows them.
func (form *callForm) Fields() (fields []inputField) {
	for _, name := range inputOrder(form.Action.Input) {
		field := form.inputField(name, form.Action.Input[name])
		field.Secret = form.Value(secretPrefix + name)
		if field.Sensitive || field.Secret != "" {
			field.SecretField = secretPrefix + name
		}
		fields = append(fields, field)
	}
	return fields
}

// command returns the mco command that makes the same call.
func (form *callForm) command(configFile string) *shellCommand {
	req := form.request
	c := &shellCommand{name: "mco rpc"}
	c.argument(req.Agent)
	c.argument(req.Action)
	c.inputs(form.typed, form.Action.Sensitive)
	for _, name := range slices.Sorted(maps.Keys(req.Secrets)) {
		c.flag("--secret", name+"="+req.Secrets[name])
	}
	c.selection(req.Selection)
	// These fields have the names and the syntax of the flags.
	for _, name := range []string{
		"canary", "batch", "batch-by", "batch-sleep", "concurrency", "max-failures", "limit",
		"timeout", "queue", "lock", "reason",
	} {
		c.flag("--"+name, form.Value(name))
	}
	c.flag("--config", configFile)
	return c
}
