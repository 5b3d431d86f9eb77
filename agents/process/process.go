// Package process is the agent that lists a node's processes.
package process

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/ddl"
)

const (
	name           = "process"
	longestPattern = 1024
	zombie         = "Z"
)

// Schema describes the agent.
func Schema() agents.Schema {
	return agents.Schema{
		Metadata: ddl.Metadata(name, "Lists processes", 10),
		Actions: []agents.Action{{
			Name: "list", Description: "List the processes that match", Display: "always", ReadOnly: true,
			Input: map[string]agents.Input{
				"pattern": {Type: agents.String, Prompt: "Pattern", Optional: true, MaxLength: longestPattern,
					Description: "A regular expression to find in the command line"},
				"user": {Type: agents.String, Prompt: "User", Optional: true, MaxLength: 256,
					Description: "Only the processes of this account"},
				"just_zombies": ddl.Optional(agents.Boolean, "Zombies", "Only processes that have exited and not been waited for"),
			},
			Output: map[string]agents.Output{
				"pslist": ddl.Output(agents.Array, "Processes", "For each: pid, ppid, username, cmdline, state, vsize and rss in bytes, tty_nr and tty"),
				"count":  ddl.Output(agents.Integer, "Matched Processes", "How many matched"),
				"rss":    ddl.Output(agents.Integer, "Resident Size", "Their resident memory, in bytes"),
				"vsize":  ddl.Output(agents.Integer, "Virtual Size", "Their virtual memory, in bytes"),
			},
			Aggregate: []agents.Aggregate{agents.Summarize("sum", "count"), agents.Summarize("sum", "rss"), agents.Summarize("sum", "vsize")},
		}},
	}
}

// Factory makes the agent.
func Factory() agents.Factory {
	return agents.Factory{Name: name, New: func(context.Context, agents.Host) (agents.Agent, error) {
		if err := available(); err != nil {
			return nil, err
		}
		return agents.New(Schema(), map[string]agents.Handler{"list": agents.Typed(list)}, agents.DataFunction{
			Name: name, Action: "list", Fields: []string{"exists", "count"}, Lookup: lookup,
			Description: "The processes whose command line matches a regular expression",
		}), nil
	}}
}

// An entry is all that a caller learns about one process.
type entry struct {
	PID      int    `json:"pid"`
	PPID     int    `json:"ppid"`
	Username string `json:"username"`
	Cmdline  string `json:"cmdline"`
	State    string `json:"state"`
	VSize    uint64 `json:"vsize"`
	RSS      uint64 `json:"rss"`
	TTYNr    int    `json:"tty_nr"`
	TTY      string `json:"tty"`
}

type listInput struct {
	Pattern string `json:"pattern"`
	User    string `json:"user"`
	Zombies bool   `json:"just_zombies"`
}

type listReply struct {
	Processes []entry `json:"pslist"`
	Count     int     `json:"count"`
	RSS       uint64  `json:"rss"`
	VSize     uint64  `json:"vsize"`
}

func list(ctx context.Context, _ *agents.Request, in listInput) (*listReply, error) {
	pattern, err := regexp.Compile(in.Pattern)
	if err != nil {
		return nil, agents.Errorf(agents.InvalidInput, "the pattern: %v", err)
	}
	// The table's command lines are already redacted, so a pattern cannot be
	// used to guess at what was hidden.
	all, err := table(ctx, in.User)
	if err != nil {
		return nil, err
	}
	reply := &listReply{Processes: []entry{}}
	for _, e := range all {
		if pattern.MatchString(e.Cmdline) && (!in.Zombies || e.State == zombie) {
			reply.Processes = append(reply.Processes, e)
			reply.Count++
			reply.RSS += e.RSS
			reply.VSize += e.VSize
		}
	}
	slices.SortFunc(reply.Processes, func(a, b entry) int { return cmp.Compare(a.PID, b.PID) })
	return reply, nil
}

func lookup(ctx context.Context, pattern string) (json.RawMessage, error) {
	if len(pattern) > longestPattern {
		return nil, fmt.Errorf("the pattern is longer than %d bytes", longestPattern)
	}
	found, err := list(ctx, nil, listInput{Pattern: pattern})
	if err != nil {
		return nil, err
	}
	return json.Marshal(struct {
		Exists bool `json:"exists"`
		Count  int  `json:"count"`
	}{found.Count > 0, found.Count})
}
