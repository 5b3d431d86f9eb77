package mco

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/muster/client"
	"example.org/muster/internal/agent/puppettask"
	"example.org/muster/internal/base/table"
)

func describeTaskListing(r client.Result) string {
	var rows [][]string
	for _, t := range decode[puppettask.Listing](r).Tasks {
		about, _, _ := strings.Cut(strings.TrimSpace(t.Description), "\n")
		if t.Error != "" {
			about = "cannot run: " + t.Error
		}
		if t.Private {
			about = "(private) " + about
		}
		rows = append(rows, []string{t.Name, about})
	}
	return cmp.Or(table.Format(rows), "no tasks but private ones")
}

func describeTaskDetails(r client.Result) string {
	t := decode[puppettask.Details](r)
	var b strings.Builder
	b.WriteString(t.Name + "\n" + indented(t.Description, "    ") + "\n")
	switch {
	case len(t.Parameters) > 0:
		b.WriteString("Parameters:\n")
	case t.Error != "":
	case t.Parameters == nil:
		b.WriteString("It declares no parameters, and accepts any.\n")
	default:
		b.WriteString("It takes no parameters.\n")
	}
	for _, name := range slices.Sorted(maps.Keys(t.Parameters)) {
		p := t.Parameters[name]
		fmt.Fprintf(&b, "    %s  %s  (%s)\n%s", name, p.Type, parameterRules(p), indented(p.Description, "        "))
	}
	if t.Error != "" {
		return b.String() + "It cannot run: " + t.Error
	}
	if t.SupportsNoop {
		b.WriteString("It supports --noop.\n")
	}
	fmt.Fprintf(&b, "Program: %s (input method: %s)\n", t.Program, t.InputMethod)
	if len(t.Files) > 0 {
		fmt.Fprintf(&b, "Files: %s\n", strings.Join(t.Files, " "))
	}
	return b.String()
}

func parameterRules(p puppettask.ParameterDetails) string {
	rules := "required"
	if p.Default != nil {
		rules = "default " + string(p.Default)
	} else if p.Optional {
		rules = "optional"
	}
	if p.Sensitive {
		rules += "; sensitive"
	}
	return rules
}

// describeTaskReply shows a task's text, its other results as JSON, and then its stderr. The summary has
// the message of an error, so only the task's own kind and details are shown of that.
func describeTaskReply(r client.Result) string {
	reply := decode[puppettask.Reply](r)
	if reply.Result == nil {
		return ""
	}
	var text string
	if json.Unmarshal(reply.Result[puppettask.OutputKey], &text) == nil {
		delete(reply.Result, puppettask.OutputKey)
	}
	var failure struct{ Kind string }
	if json.Unmarshal(reply.Result[puppettask.ErrorKey], &failure) == nil && failure.Kind == puppettask.RunnerErrorKind {
		delete(reply.Result, puppettask.ErrorKey)
	}
	var rest bytes.Buffer
	if len(reply.Result) > 0 {
		encoder := json.NewEncoder(&rest)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(reply.Result) // It has just been decoded.
	}
	text = indented(text, "") + rest.String() + indented(reply.Stderr, "stderr: ")
	if text == "" && r.Outcome == client.OK {
		return "(no output)"
	}
	return text
}
