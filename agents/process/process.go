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
)

const (
	name             = "process"
	maxPatternLength = 1024
	zombie           = "Z"
)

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

// An entry describes one process in a reply.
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
	if len(pattern) > maxPatternLength {
		return nil, fmt.Errorf("the pattern is longer than %d bytes", maxPatternLength)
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
