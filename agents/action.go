package agents

import (
	"encoding/json"
	"time"
)

const (
	defaultTimeout = 10 * time.Second
	cleanupTime    = 10 * time.Second
	maxTimeout     = 30 * 24 * time.Hour
)

// Action returns the named action. The error is an [Error] that offers the
// nearest valid name.
func (s Schema) Action(name string) (Action, error) {
	var names []string
	for _, a := range s.Actions {
		if a.Name == name {
			return a, nil
		}
		names = append(names, a.Name)
	}
	return Action{}, Errorf(UnknownAction, "%s has no action %q%s", s.Metadata.Name, name, alternatives(name, names))
}

// TimeLimit returns how long the action may run with these checked inputs.
func (s Schema) TimeLimit(a Action, in Inputs) time.Duration {
	seconds := func(n float64) time.Duration {
		return time.Duration(min(n, maxTimeout.Seconds()) * float64(time.Second))
	}
	var asked float64
	switch {
	case a.TimeoutInput != "" && json.Unmarshal(in[a.TimeoutInput], &asked) == nil && asked > 0:
		return seconds(asked) + cleanupTime
	case a.Timeout > 0:
		return seconds(float64(a.Timeout))
	case s.Metadata.Timeout > 0:
		return seconds(float64(s.Metadata.Timeout))
	}
	return defaultTimeout
}
