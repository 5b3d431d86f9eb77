package mcod

import (
	"context"
	"os"
	"os/signal"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
)

// A foreground is the manager of a daemon that is steered by signals. It reports
// to systemd, where that is listening.
type foreground struct{ hangups chan struct{} }

// newForeground catches SIGHUP from now on, so that one sent during the start
// does not kill the daemon.
func newForeground(ctx context.Context) foreground {
	f := foreground{make(chan struct{})}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, reloadSignals()...)
	go func() {
		for range signals {
			select {
			case f.hangups <- struct{}{}:
			case <-ctx.Done():
			}
		}
	}()
	return f
}

func (f foreground) reloads() <-chan struct{} { return f.hangups }

func (foreground) ready()     { notify(systemd.SdNotifyReady) }
func (foreground) reloading() { notify(systemd.SdNotifyReloading) }
func (foreground) stopping()  { notify(systemd.SdNotifyStopping) }

func (foreground) watch(ctx context.Context, probe func()) {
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

// notify drops its error: systemd itself acts on a message that does not come.
func notify(state string) { _, _ = systemd.SdNotify(false, state) }
