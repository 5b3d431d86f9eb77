package mcod

import (
	"context"

	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/eventlog"

	"example.org/muster/internal/config"
)

// A windowsService is the manager of a node that the service control manager runs.
type windowsService struct {
	env     *env
	ctx     context.Context
	status  chan<- svc.Status
	changes chan struct{}
}

// Execute implements svc.Handler.
func (w *windowsService) Execute(
	_ []string, requests <-chan svc.ChangeRequest, status chan<- svc.Status,
) (ownCode bool, code uint32) {
	w.status, w.changes = status, make(chan struct{}, 1)
	w.pending(svc.StartPending)
	w.env.noConsole = true
	ctx, stop := context.WithCancel(w.ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- w.env.serveManaged(ctx, config.Node, w) }()
	for {
		select {
		case request := <-requests:
			switch request.Cmd {
			case svc.Interrogate:
				status <- request.CurrentStatus
			case svc.Stop, svc.Shutdown:
				stop()
			case svc.ParamChange:
				select {
				case w.changes <- struct{}{}:
				default: // One is waiting already.
				}
			}
		case err := <-ended:
			if err == nil {
				return false, 0
			}
			// The daemon's own log may be what failed.
			if events, openErr := eventlog.Open(serviceName); openErr == nil {
				_ = events.Error(1, err.Error()) // There is nowhere else to say it.
				events.Close()
			}
			return true, 1
		}
	}
}

func (w *windowsService) pending(state svc.State) {
	w.status <- svc.Status{State: state, WaitHint: uint32(serviceTimeout.Milliseconds())}
}

func (w *windowsService) ready() {
	w.status <- svc.Status{State: svc.Running, Accepts: svc.AcceptStop | svc.AcceptShutdown | svc.AcceptParamChange}
}

func (w *windowsService) reloads() <-chan struct{}          { return w.changes }
func (w *windowsService) starting(string)                   { w.pending(svc.StartPending) }
func (w *windowsService) stopping()                         { w.pending(svc.StopPending) }
func (*windowsService) reloading()                          {}
func (*windowsService) runWatchdog(context.Context, func()) {}
