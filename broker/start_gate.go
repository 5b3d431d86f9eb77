package broker

import (
	"errors"
	"sync"
	"time"
)

var (
	errStillStarting = errors.New("the broker is still starting")
	errShed          = errors.New("the broker needs room to start")
)

// A startGate holds back handshakes and logins until the broker has started.
type startGate struct {
	opened, shedding <-chan struct{}
	// open lets everyone pass. shed turns everyone away until then, which frees their connections.
	open, shed func()
}

func newStartGate() *startGate {
	opened, shedding := make(chan struct{}), make(chan struct{})
	return &startGate{
		opened: opened, shedding: shedding,
		open: sync.OnceFunc(func() { close(opened) }),
		shed: sync.OnceFunc(func() { close(shedding) }),
	}
}

// wait returns nil once the gate is open. The timeout may be nil.
func (g *startGate) wait(timeout <-chan time.Time) error {
	err := errStillStarting
	select {
	case <-g.opened:
	case <-g.shedding:
		err = errShed
	case <-timeout:
	}
	select {
	case <-g.opened:
		return nil
	default:
		return err
	}
}
