package mcod

import (
	"context"
	"os"
	"os/signal"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
)

// A foreground is the manager of a daemon that is controlled by signals. It also
// sends notifications to systemd, if systemd started the daemon.
type foreground struct{ reloadRequests chan struct{} }

// newForeground catches SIGHUP from now on, so that one sent during the start
// does not kill the daemon.
func newForeground(ctx context.Context) foreground {
	f := foreground{make(chan struct{})}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, reloadSignals()...)
	go func() {
		for range signals {
			select {
			case f.reloadRequests <- struct{}{}:
			case <-ctx.Done():
			}
		}
	}()
	return f
}

func (f foreground) reloads() <-chan struct{} { return f.reloadRequests }

func (foreground) ready()     { notify(systemd.SdNotifyReady) }
func (foreground) reloading() { notify(systemd.SdNotifyReloading) }
func (foreground) stopping()  { notify(systemd.SdNotifyStopping) }

func (foreground) runWatchdog(ctx context.Context, probe func()) {
	limit, err := systemd.SdWatchdogEnabled(false)
	if err != nil || limit == 0 {
		return
	}
	tick := time.NewTicker(limit / 3)
	defer tick.Stop()
	for {
		probe()
		notify(systemd.SdNotifyWatchdog)
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}

// notify sends a state to systemd. It ignores errors, because systemd handles a
// missing notification with its own timeouts.
func notify(state string) { _, _ = systemd.SdNotify(false, state) }
