package mco

import (
	"errors"
	"fmt"

	"example.org/muster/client"
)

// An exitCode is an error that ends mco with that exit code, without printing a message.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// exit returns the error that ends mco with code, which is nil for 0.
func exit(code int) error {
	if code == 0 {
		return nil
	}
	return exitCode(code)
}

const (
	exitNothingSent = 1
	exitFailed      = 2
	exitLocked      = 4
	exitDiffers     = 5 // Only mco diff has it.
)

// exitCodeOf returns the exit code for an error that ended a command. Scripts run a command
// again after exit 1 or 4, so neither is used once anything has been sent.
func (a *app) exitCodeOf(err error) exitCode {
	if a.client != nil && a.client.Sent() || a.enrolment != nil && a.enrolment.Changed() {
		return exitFailed
	}
	if _, locked := errors.AsType[*client.LockedError](err); locked {
		return exitLocked
	}
	if _, held := errors.AsType[*client.RunHeldError](err); held {
		return exitLocked
	}
	return exitNothingSent
}
