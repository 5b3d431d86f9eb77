package mcod

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/eventlog"
	"golang.org/x/sys/windows/svc/mgr"

	"example.org/muster/internal/base/trustedfile"
	"example.org/muster/internal/config"
)

const (
	serviceName = "mcod"
	// serviceTimeout bounds the wait for the service to start or stop.
	serviceTimeout = 2 * time.Minute
)

func serviceCommands(e *env) []*cobra.Command {
	command := func(name, short string, run func(context.Context) error) *cobra.Command {
		return &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return run(cmd.Context()) }}
	}
	control := func(name, short, done string, act func(context.Context, *mgr.Service) error) *cobra.Command {
		return command(name, short, func(ctx context.Context) error {
			err := withManager(func(m *mgr.Mgr) error {
				s, err := m.OpenService(serviceName)
				if err != nil {
					return fmt.Errorf("opening the service: %w; mcod service install makes it", err)
				}
				defer s.Close()
				return act(ctx, s)
			})
			if err == nil {
				fmt.Fprintln(e.stdout, done)
			}
			return err
		})
	}
	run := command("run", "Be the service; only Windows runs this", func(ctx context.Context) error {
		return svc.Run(serviceName, &windowsService{env: e, ctx: ctx})
	})
	run.Hidden = true
	parent := &cobra.Command{Use: "service", Short: "Manage the node's Windows service"}
	parent.AddCommand(
		run,
		command("install", "Register this executable to run at boot", e.installService),
		control("start", "Start the service, and wait until it runs", "The service is running.", startService),
		control("stop", "Stop the service, and wait until it has", "The service is stopped.", stopService),
		control(
			"reload",
			"Have the service read its configuration again",
			"Asked the service to reload; its log has the result.",
			func(_ context.Context, s *mgr.Service) error {
				_, err := s.Control(svc.ParamChange)
				return err
			},
		),
		control("uninstall", "Stop and remove the service, keeping its files", "Removed the service.",
			func(ctx context.Context, s *mgr.Service) error {
				if err := stopService(ctx, s); err != nil {
					return err
				}
				_ = eventlog.Remove(serviceName) // It may be gone.
				return s.Delete()
			}),
	)
	return []*cobra.Command{parent}
}

func withManager(use func(*mgr.Mgr) error) error {
	m, err := mgr.Connect()
	if err != nil {
		return fmt.Errorf("reaching the service manager: %w; run this as an administrator", err)
	}
	defer m.Disconnect() //nolint:errcheck // It only closes a handle.
	return use(m)
}

// installService creates the service. If it exists, its command is updated, for
// example after the executable has moved.
func (e *env) installService(context.Context) error {
	cfg, err := e.load(config.Node, nil)
	if err != nil {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	// By default any user can add files under ProgramData, and the service would
	// load them as configuration.
	if own := config.SystemDirs()[0]; strings.EqualFold(cfg.Dir(), own) {
		if err := trustedfile.RestrictOwn(filepath.Dir(own)); err != nil {
			return err
		}
	}
	if _, err := e.loadTrusted(config.Node); err != nil {
		return err
	}
	args := []string{"service", "run", "--config", cfg.File()}
	err = withManager(func(m *mgr.Mgr) error {
		s, err := m.CreateService(serviceName, program, mgr.Config{
			DisplayName: "Muster node",
			Description: "Runs the actions that a fleet's operators send.",
			StartType:   mgr.StartAutomatic,
		}, args...)
		if errors.Is(err, windows.ERROR_SERVICE_EXISTS) {
			s, err = updateServiceCommand(m, append([]string{program}, args...))
		}
		if err != nil {
			return err
		}
		defer s.Close()
		const forgetFailures = 24 * 60 * 60 // Seconds.
		return s.SetRecoveryActions([]mgr.RecoveryAction{{Type: mgr.ServiceRestart, Delay: 5 * time.Second}},
			forgetFailures)
	})
	if err != nil {
		return fmt.Errorf("installing the service: %w", err)
	}
	// This fails if the event source exists. Without a source, events are still
	// logged, but formatted less well.
	_ = eventlog.InstallAsEventCreate(serviceName, eventlog.Error)
	fmt.Fprintf(e.stdout, "Installed the service %s for %s. Start it with: mcod service start\n", serviceName,
		cfg.File())
	return nil
}

// updateServiceCommand changes the service's command line, and keeps its other
// settings.
func updateServiceCommand(m *mgr.Mgr, command []string) (*mgr.Service, error) {
	s, err := m.OpenService(serviceName)
	if err != nil {
		return nil, err
	}
	line, err := windows.UTF16PtrFromString(windows.ComposeCommandLine(command))
	if err == nil {
		const same = windows.SERVICE_NO_CHANGE
		err = windows.ChangeServiceConfig(s.Handle, same, same, same, line, nil, nil, nil, nil, nil, nil)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func startService(ctx context.Context, s *mgr.Service) error {
	if err := s.Start(); err != nil && !errors.Is(err, windows.ERROR_SERVICE_ALREADY_RUNNING) {
		return fmt.Errorf("starting the service: %w; mcod --check shows what is wrong with its configuration", err)
	}
	return awaitState(ctx, s, svc.Running)
}

func stopService(ctx context.Context, s *mgr.Service) error {
	if _, err := s.Control(svc.Stop); err != nil && !errors.Is(err, windows.ERROR_SERVICE_NOT_ACTIVE) {
		return fmt.Errorf("stopping the service: %w", err)
	}
	return awaitState(ctx, s, svc.Stopped)
}

func awaitState(ctx context.Context, s *mgr.Service, want svc.State) error {
	ctx, cancel := context.WithTimeout(ctx, serviceTimeout)
	defer cancel()
	for {
		status, err := s.Query()
		switch {
		case err != nil || status.State == want:
			return err
		case status.State == svc.Stopped:
			return errors.New("the service stopped at once; mcod --check, or the Application event log, says why")
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("waiting for the service: %w", ctx.Err())
		}
	}
}
