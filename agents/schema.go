package agents

import "encoding/json"

// A Schema describes an agent. Its JSON form is Choria's JSON DDL, with the
// additions noted on the fields below.
type Schema struct {
	Metadata Metadata `json:"metadata"`
	Actions  []Action `json:"actions"`
}

// Metadata names an agent.
type Metadata struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Author      string `json:"author"`
	License     string `json:"license"`
	Version     string `json:"version"`
	URL         string `json:"url"`
	// Timeout is how many seconds an action may run, unless it has its own.
	Timeout  int    `json:"timeout"`
	Provider string `json:"provider,omitempty"`
}

// An Action is one thing that an agent can do.
type Action struct {
	Name        string `json:"action"`
	Description string `json:"description"`
	// Display says which nodes' outputs mco prints: "failed" (the default), "ok" or "always".
	Display   string            `json:"display,omitempty"`
	Input     map[string]Input  `json:"input"`
	Output    map[string]Output `json:"output"`
	Aggregate []Aggregate       `json:"aggregate,omitempty"`

	// ReadOnly declares that the action changes nothing. It is an addition to
	// the DDL, as are the fields after it.
	ReadOnly bool `json:"read_only,omitempty"`
	// Timeout, in seconds, replaces the agent's for this action.
	Timeout int `json:"timeout,omitempty"`
	// TimeoutInput names a numeric input with which a caller sets, in seconds, how long the
	// action may run. The agent must enforce that limit. The node allows ten more seconds
	// for cleaning up before it abandons the action.
	TimeoutInput string `json:"timeout_input,omitempty"`
	// Background declares that the action returns while its work goes on, so that a lock
	// cannot cover it. WaitInput names a boolean input that makes it wait all the same.
	Background bool   `json:"background,omitempty"`
	WaitInput  string `json:"wait_input,omitempty"`
	// OpenInputs passes undeclared inputs to the action unchanged, instead of refusing them.
	OpenInputs bool `json:"open_inputs,omitempty"`
	// Hidden leaves the action out of completion and the console's list. It can still be called.
	Hidden bool `json:"hidden,omitempty"`
	// Implements names the tasks whose program this task is, if it is private or has no metadata. A
	// wildcard in task.policy allows it only to those who may run each of them.
	Implements []string `json:"implements,omitempty"`
	// Broken says why the action takes no call, as when its description could not be read.
	Broken string `json:"broken,omitempty"`
}

// A Type is the declared type of an input or output.
type Type string

// The types of the DDL.
const (
	String  Type = "string"
	List    Type = "list" // One of the input's List values.
	Boolean Type = "boolean"
	Integer Type = "integer"
	Float   Type = "float"
	Number  Type = "number"
	Array   Type = "array" // As text: JSON.
	Hash    Type = "hash"  // As text: JSON, or one key at a time as NAME.KEY.
)

// An Input declares one argument of an action.
type Input struct {
	Prompt      string          `json:"prompt"`
	Description string          `json:"description"`
	Type        Type            `json:"type"`
	Optional    bool            `json:"optional"`
	Default     json.RawMessage `json:"default,omitempty"`
	// Validation is a pattern, in which ^ and $ match only at the ends of the
	// whole text, or one of shellsafe, ipv4address, ipv6address and ipaddress.
	Validation string `json:"validation,omitempty"`
	// MaxLength limits a string, in characters. Zero is no limit.
	MaxLength int      `json:"maxlength,omitempty"`
	List      []string `json:"list,omitempty"`
	// Sensitive keeps the value out of audit logs, job records and messages.
	// It is an addition to the DDL.
	Sensitive bool `json:"sensitive,omitempty"`
	// Alternative names another input, which a call that leaves out this optional one must give.
	// It is an addition to the DDL.
	Alternative string `json:"alternative,omitempty"`
	// Path marks a file's path, which is cleaned before a policy tests it. It is an addition to the DDL.
	Path bool `json:"path,omitempty"`
	// Incidental marks an input that gives a caller no further power, such as an offset. An allow
	// rule on other inputs admits it without naming it. It is an addition to the DDL.
	Incidental bool `json:"incidental,omitempty"`
	// PuppetType is a Puppet data type, such as Array[Integer[1]]. If it is set, it alone converts and
	// checks the value, and Type only says how to ask for one. It is an addition to the DDL.
	PuppetType string `json:"puppet_type,omitempty"`
}

// An Output declares one field of a reply.
type Output struct {
	Description string          `json:"description"`
	DisplayAs   string          `json:"display_as"`
	Type        Type            `json:"type,omitempty"`
	Default     json.RawMessage `json:"default,omitempty"`
}

// An Aggregate asks the client to summarize an output over all replies.
// Functions are summary, boolean_summary, sum, average and chart; the first
// argument is the output's name. A second may be an object of options, such as
// a "format" in Ruby's syntax. Any other function is a site's own, which mco
// looks for in its libdir.
type Aggregate struct {
	Function string            `json:"function"`
	Args     []json.RawMessage `json:"args"`
}

// Summarize returns the aggregate that applies function to an output.
func Summarize(function, output string) Aggregate {
	name, _ := json.Marshal(output) // A string always encodes.
	return Aggregate{Function: function, Args: []json.RawMessage{name}}
}

// Output returns the name of the output that the aggregate reads, or "".
func (a Aggregate) Output() string {
	var name string
	if len(a.Args) == 0 || json.Unmarshal(a.Args[0], &name) != nil {
		return ""
	}
	return name
}
