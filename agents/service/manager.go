package service

import (
	"context"
	"errors"
)

// A verb is a change to a service.
type verb string

const (
	start   verb = "start"
	stop    verb = "stop"
	restart verb = "restart"
	reload  verb = "reload"
	enable  verb = "enable"
	disable verb = "disable"
)

type status string

const (
	running  status = "running"
	stopped  status = "stopped"
	starting status = "starting"
	stopping status = "stopping"
	unknown  status = "unknown" // The manager cannot tell.
)

// A state is a service at one moment.
type state struct {
	status status
	detail string
	// crashed is true if the service died and its manager is going to restart it.
	crashed bool
	// completed is true if the service is a one-shot that ran successfully and stopped.
	completed bool
	// restarts counts the times that the manager has restarted the service by itself.
	restarts string
}

var errNoService = errors.New("there is no such service on this node")

// A manager is a service manager, such as systemd. Its callers validate service names.
type manager interface {
	// inspect returns errNoService for a name that the manager does not know.
	inspect(ctx context.Context, service string) (state, error)
	// enabled reports whether the service starts at boot.
	enabled(ctx context.Context, service string) (bool, error)
	// apply asks for a change, and need not wait for it to finish. from is the state before
	// the change.
	apply(ctx context.Context, v verb, service string, from state) error
}
