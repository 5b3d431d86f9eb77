package task

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/puppettask"
	"example.org/muster/internal/base/mask"
	"example.org/muster/internal/base/runner"
)

// A failure is the _error of a task's result.
type failure struct {
	Kind    string         `json:"kind"`
	Message string         `json:"msg"`
	Details map[string]int `json:"details"`
}

// readReply turns a task's output into its reply, and hides the given values in it. stopped says why
// the task was ended, if it was. The error is nil only if the task has succeeded.
func readReply(completed runner.Completed, stopped error, hidden [][]byte) (*puppettask.Reply, error) {
	stdout := wholeLines(completed.Stdout, completed.StdoutSize)
	stdout = bytes.TrimPrefix(stdout, []byte("\ufeff"))
	var result map[string]json.RawMessage
	if !utf8.Valid(stdout) || json.Unmarshal(stdout, &result) != nil || result == nil {
		result = nil
		stdout = withoutSensitive(stdout)
	}

	// The result may repeat a part of _sensitive on purpose, such as a user's name, so only stderr loses those.
	stderr := withoutSensitive(wholeLines(completed.Stderr, completed.StderrSize))
	stderr = []byte(mask.New(mask.AppendScalars(hidden, result[puppettask.SensitiveKey])...).String(string(stderr)))
	hide := mask.New(hidden...)
	reply := &puppettask.Reply{Result: map[string]json.RawMessage{}, ExitCode: completed.ExitCode, Stderr: string(stderr)}
	for key, value := range result {
		// Masking a part of a reserved key would take its meaning away, and let _sensitive out.
		if !slices.Contains([]string{puppettask.OutputKey, puppettask.ErrorKey, puppettask.SensitiveKey}, key) {
			key = hide.String(key)
		}
		reply.Result[key] = hide.JSON(value)
	}
	if result == nil {
		reply.Result[puppettask.OutputKey] = agents.Text(hide.String(string(stdout)))
	}
	if result[puppettask.SensitiveKey] != nil {
		reply.Result[puppettask.SensitiveKey] = agents.Text(mask.Marker)
	}

	err := stopped
	switch own := result[puppettask.ErrorKey]; {
	case stopped != nil:
	case own != nil && string(own) != "null":
		return reply, errors.New(hide.String(errorMessage(own)))
	case completed.ExitCode != 0:
		completed.Stdout, completed.Stderr = nil, stderr
		err = fmt.Errorf("the task %w", completed.Err())
	case completed.StdoutSize > int64(len(completed.Stdout)):
		err = fmt.Errorf("the task printed more than %d MiB, so its result cannot be read", outputLimit>>20)
	case !utf8.Valid(completed.Stdout):
		err = errors.New("the task printed a result that is not UTF-8")
	default:
		return reply, nil
	}
	made := failure{puppettask.RunnerErrorKind, err.Error(), map[string]int{"exitcode": completed.ExitCode}}
	reply.Result[puppettask.ErrorKey], _ = json.Marshal(made) // It has only strings and numbers.
	return reply, err
}

// wholeLines drops the last line of output that was cut short, because half a secret would not be masked.
func wholeLines(kept []byte, size int64) []byte {
	if size > int64(len(kept)) {
		return kept[:bytes.LastIndexByte(kept, '\n')+1]
	}
	return kept
}

// withoutSensitive ends text at the key _sensitive. Such text is a result that cannot be parsed, as when
// a warning comes before it, so the end of that value is not known.
func withoutSensitive(text []byte) []byte {
	const key = `"` + puppettask.SensitiveKey + `"`
	before, _, found := bytes.Cut(text, []byte(key))
	if !found {
		return text
	}
	return slices.Concat(before, []byte(key+": "+mask.Marker+"\n"))
}

// errorMessage returns the msg of a task's _error, or else all of it.
func errorMessage(encoded json.RawMessage) string {
	var own struct {
		Message string `json:"msg"`
	}
	if json.Unmarshal(encoded, &own) == nil && own.Message != "" {
		return own.Message
	}
	return "the task reported the error " + string(encoded)
}
