package agents

import "encoding/json"

// RunsInBackground reports whether the action returns while its work goes on, given these
// checked inputs.
func (a Action) RunsInBackground(in Inputs) bool {
	var waits bool
	_ = json.Unmarshal(in[a.WaitInput], &waits) // An input that is absent does not wait.
	return a.Background && !waits
}

// A LeftRunningError is the error of an action that stopped waiting for its work, which goes
// on. A lock that the call was made under is then kept until the action's time limit.
type LeftRunningError struct{ Err error }

func (e LeftRunningError) Error() string { return e.Err.Error() }
func (e LeftRunningError) Unwrap() error { return e.Err }
