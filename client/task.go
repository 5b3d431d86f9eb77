package client

import (
	"example.org/muster/agents"
	"example.org/muster/internal/base/taskname"
)

// Task returns the request that runs a Puppet task, which is named MODULE::TASK, or MODULE for its init
// task. The parameters become its Inputs, to which a caller may add "noop" and "timeout". A task's own
// parameters with those two names become the inputs "PT_noop" and "PT_timeout".
func Task(name string, parameters agents.Inputs) Request {
	req := Request{Agent: taskname.Agent, Action: taskname.Full(name), Inputs: agents.Inputs{}}
	for parameter, value := range parameters {
		req.Inputs[taskname.InputName(parameter)] = value
	}
	return req
}
