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
	// crashed marks a service that died and that its manager will start again.
	crashed bool
	// completed marks a stopped service whose job is to run once, and that did.
	completed bool
	// restarts counts the times that the manager revived the service.
	restarts string
}

var errNoService = errors.New("there is no such service on this node")

// A manager is a host's way of running services. Names have been validated.
type manager interface {
	// inspect returns errNoService for a name that the manager does not know.
	inspect(ctx context.Context, service string) (state, error)
	// enabled reports whether the service starts at boot.
	enabled(ctx context.Context, service string) (bool, error)
	// apply need not wait for the outcome. from is the state before.
	apply(ctx context.Context, v verb, service string, from state) error
}
