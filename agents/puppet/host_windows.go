package puppet

import (
	"context"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/mgr"

	"example.org/muster/internal/config"
)

// canSignal is false because Puppet's Windows service cannot be signalled.
const canSignal = false

func binDirectory() string {
	return filepath.Join(os.Getenv("ProgramFiles"), "Puppet Labs", "Puppet", "bin")
}

func (m *manager) daemonPresent(context.Context, *layout) bool {
	services, err := mgr.Connect()
	if err != nil {
		return false
	}
	defer services.Disconnect() //nolint:errcheck // Nothing was changed.
	service, err := services.OpenService(config.PuppetWindowsService.Get(m.cfg))
	if err != nil {
		return false
	}
	defer service.Close()
	status, err := service.Query()
	return err == nil && status.State == svc.Running
}

func signalDaemon(context.Context, *layout) bool { return false }
