package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/filetree"
	"example.org/muster/internal/wire/protocol"
)

const (
	// maxLostReplies is how often one read is made again because its reply was lost.
	maxLostReplies = 5
	// reconnectWait is how long a node that is being read from may be down.
	reconnectWait = 5 * time.Second
)

// remoteFiles reads a file or a directory on one node, with filemgr's get.
type remoteFiles struct {
	session                *Session
	collective, node, path string
	timeout                time.Duration
}

type getReply struct {
	Data    []byte            `json:"data"`
	Entries filetree.Manifest `json:"entries"`
	Skipped []string          `json:"skipped"`
	Parts   [][]byte          `json:"parts"`
	// binary is true if the node sent its bytes as they are. Data then holds them, also for parts.
	binary bool
}

// A NotOKError is the result of a read from a node that was not ok.
type NotOKError struct{ Result }

func (e NotOKError) Error() string { return cmp.Or(e.Message, string(e.Outcome)) }

// get makes one read. It makes it again if a connection was lost meanwhile.
func (f remoteFiles) get(ctx context.Context, inputs agents.Inputs) (reply getReply, err error) {
	inputs["file"] = agents.Text(f.path)
	var result Result
	for losses, waited := 0, time.Duration(0); ; {
		const pause = 250 * time.Millisecond
		result, err = f.call(ctx, inputs)
		if result.lost && losses < maxLostReplies {
			losses++
		} else if result.Outcome == Down && waited < reconnectWait && retry.Sleep(ctx, pause) {
			waited += pause
		} else {
			break
		}
	}
	switch {
	case ctx.Err() != nil:
		return reply, errors.New("interrupted")
	case err != nil:
		return reply, err
	case result.Outcome != OK:
		return reply, NotOKError{result}
	}
	if err := json.Unmarshal(result.Data, &reply); err != nil {
		return reply, fmt.Errorf("the node's reply is malformed: %w", err)
	}
	if result.binary != nil {
		reply.Data, reply.binary = result.binary, true
	}
	return reply, nil
}

// call asks for a binary reply if the node can give one.
func (f remoteFiles) call(ctx context.Context, inputs agents.Inputs) (result Result, err error) {
	plan, err := f.session.Prepare(ctx, Request{
		Selection: Selection{Collective: f.collective, Nodes: []string{f.node}, Online: new(false)},
		Agent:     fileAgent, Action: "get", Inputs: inputs, Timeout: f.timeout, NoRecord: true,
	})
	if err != nil {
		return result, err
	}
	plan.req.binary = !slices.ContainsFunc(plan.matches.Nodes, func(e protocol.Entry) bool {
		return !slices.Contains(plan.matches.CapabilitiesOf(e).Features, protocol.BinaryReplies)
	})
	_, err = plan.Run(ctx, Observer{Result: func(r Result) { result = r }})
	return result, err
}
