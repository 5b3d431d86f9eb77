package calltext

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
)

// InputLines describes each input of a stored call, escaped and sorted.
func InputLines(d client.CallDetails) (inputs []string) {
	for name, value := range d.Inputs {
		inputs = append(inputs, printable.Line(name)+"="+Value(value))
	}
	for name, reference := range d.Secrets {
		inputs = append(inputs, printable.Line(name+" from "+reference))
	}
	for _, name := range d.Sensitive {
		inputs = append(inputs, printable.Line(name)+" (sensitive, not stored)")
	}
	slices.Sort(inputs)
	return inputs
}

// RolloutFlags returns the flags that give a rollout its steps and its failure limit.
func RolloutFlags(r client.Rollout) string {
	var flags []string
	for _, flag := range [][2]string{
		{"--canary", strconv.Itoa(r.Canary)},
		{"--batch-by", r.BatchBy},
		{"--batch", r.Batch.String()},
		{"--concurrency", strconv.Itoa(r.Concurrency)},
	} {
		if flag[1] != "" && flag[1] != "0" {
			flags = append(flags, flag[0], flag[1])
		}
	}
	if r.MaxFailures.IsSet() {
		flags = append(flags, "--max-failures", r.MaxFailures.String())
	}
	return strings.Join(flags, " ")
}

// Value formats and escapes a JSON value for a person. A string loses its quotes, null is
// empty, and a long list or map takes several lines.
func Value(value json.RawMessage) string {
	var text string
	if len(value) == 0 || json.Unmarshal(value, &text) == nil {
		return printable.Text(strings.ReplaceAll(text, "\r\n", "\n"))
	}
	const maxOneLine = 72
	var b bytes.Buffer
	if json.Compact(&b, value) != nil {
		return printable.Line(string(value))
	}
	// Indenting multiplies a value's size by its depth, and a node chooses both. The number of opening
	// brackets is an upper bound on the depth.
	const maxSizeTimesDepth = 256 << 20
	maxDepth := bytes.Count(value, []byte("[")) + bytes.Count(value, []byte("{"))
	if b.Len() > maxOneLine && b.Len()*min(b.Len(), maxDepth) < maxSizeTimesDepth {
		b.Reset()
		_ = json.Indent(&b, value, "", "  ") // Compact has shown that the value is valid.
	}
	return printable.Text(b.String())
}
