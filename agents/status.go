package agents

import (
	"fmt"
)

// A Status is MCollective's reply code.
type Status int

// The reply codes.
const (
	OK            Status = iota
	Failed               // The action failed or was refused.
	UnknownAction        // No such agent or action.
	MissingInput
	InvalidInput
	OtherError
)

// An Error is a failure with a chosen status. Any other error from an action
// has the status Failed.
type Error struct {
	Status  Status
	Message string
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an [Error] with a formatted message.
func Errorf(status Status, format string, args ...any) error {
	return &Error{Status: status, Message: fmt.Sprintf(format, args...)}
}
