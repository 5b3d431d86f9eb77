package mcod

import (
	"context"
	"os"
	"os/signal"
	"strconv"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"example.org/muster/internal/base/printable"
)

// A foreground is the manager of a daemon that is controlled by signals. It also
// sends notifications to systemd, if systemd started the daemon.
type foreground struct {
	reloadRequests chan struct{}
	// reason is why the daemon is not ready, and extended is when systemd was told.
	reason   string
	extended time.Time
}

// newForeground catches SIGHUP from now on, so that one sent during the start
// does not kill the daemon.
func newForeground(ctx context.Context) *foreground {
	f := &foreground{reloadRequests: make(chan struct{})}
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

func (f *foreground) reloads() <-chan struct{} { return f.reloadRequests }

// starting shows the reason in "systemctl status", and extends the start's timeout,
// because copying a large store can take any time.
func (f *foreground) starting(reason string) {
	const extension = time.Minute
	if reason == f.reason && time.Since(f.extended) < extension/6 {
		return
	}
	f.reason, f.extended = reason, time.Now()
	notify("STATUS=" + printable.Line(reason))
	notify("EXTEND_TIMEOUT_USEC=" + strconv.FormatInt(extension.Microseconds(), 10))
}

func (f *foreground) ready() {
	if f.reason != "" {
		f.reason = ""
		notify("STATUS=")
	}
	notify(systemd.SdNotifyReady)
}

func (*foreground) reloading() { notify(systemd.SdNotifyReloading) }
func (*foreground) stopping()  { notify(systemd.SdNotifyStopping) }

func (*foreground) runWatchdog(ctx context.Context, probe func()) {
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
