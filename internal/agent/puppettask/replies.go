package puppettask

import "encoding/json"

// A Summary is one task in the reply of the action list.
type Summary struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Private     bool   `json:"private"`
	Error       string `json:"error"`
}

// A Listing is the reply of the action list.
type Listing struct {
	Tasks []Summary `json:"tasks"`
}

// Details is the reply of the action show.
type Details struct {
	Summary
	Parameters   map[string]ParameterDetails `json:"parameters"`
	SupportsNoop bool                        `json:"supports_noop"`
	Program      string                      `json:"program"`
	InputMethod  InputMethod                 `json:"input_method"`
	Files        []string                    `json:"files"`
}

// ParameterDetails describes a parameter. A sensitive one has no Default.
type ParameterDetails struct {
	Type        string          `json:"type"`
	Description string          `json:"description"`
	Optional    bool            `json:"optional"`
	Sensitive   bool            `json:"sensitive"`
	Default     json.RawMessage `json:"default,omitempty"`
}

// A Reply is that of a task that has run.
type Reply struct {
	Result   map[string]json.RawMessage `json:"result"`
	ExitCode int                        `json:"exitcode"`
	Stderr   string                     `json:"stderr"`
}

// The keys of a task's result that the specification reserves.
const (
	OutputKey    = "_output"
	ErrorKey     = "_error"
	SensitiveKey = "_sensitive"
)

// RunnerErrorKind is the kind of the _error that the agent adds when a task fails without one.
const RunnerErrorKind = "puppetlabs.tasks/task-error"
