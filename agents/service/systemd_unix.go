//go:build unix

package service

import (
	"context"
	"fmt"
	"path"
	"strings"

	"example.org/muster/internal/base/runner"
)

type systemd struct{}

// unit returns the name of the systemd unit for a service. It limits callers to the
// kinds of unit that act as services: "reboot.target" becomes "reboot.target.service",
// which does not exist.
func unit(service string) string {
	switch path.Ext(service) {
	case ".service", ".socket", ".timer", ".path":
		return service
	}
	return service + ".service"
}

func (systemd) show(ctx context.Context, service string) (map[string]string, error) {
	out, err := runner.Output(ctx, query("systemctl", "show",
		"--property=Id,LoadState,ActiveState,SubState,Type,Result,NRestarts", "--", unit(service)))
	properties := map[string]string{}
	for line := range strings.Lines(string(out)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		properties[key] = value
	}
	return properties, err
}

func (m systemd) inspect(ctx context.Context, service string) (state, error) {
	p, err := m.show(ctx, service)
	if err != nil {
		return state{}, err
	}
	s := state{detail: p["SubState"], restarts: p["NRestarts"]}
	switch p["ActiveState"] {
	case "active", "reloading", "refreshing":
		s.status = running
	case "activating":
		s.status, s.crashed = starting, strings.HasPrefix(s.detail, "auto-restart")
	case "deactivating":
		s.status = stopping
	case "inactive", "failed", "maintenance":
		if p["LoadState"] == "not-found" {
			return s, errNoService
		}
		s.status, s.completed = stopped, p["Type"] == "oneshot" && p["Result"] == "success"
	default:
		return s, fmt.Errorf("systemctl reports the unknown state %q", p["ActiveState"])
	}
	switch {
	case p["LoadState"] != "loaded":
		s.detail = p["LoadState"] // Such as masked.
	case s.detail == "running", s.detail == "dead":
		s.detail = ""
	}
	return s, nil
}

// id resolves an alias, which systemctl will not enable or report on.
func (m systemd) id(ctx context.Context, service string) (string, error) {
	p, err := m.show(ctx, service)
	if p["Id"] == "" {
		return unit(service), err
	}
	return p["Id"], err
}

// enabled runs "systemctl is-enabled", which unlike "show" knows about SysV scripts. It
// reads the output, because the exit status is also 0 for static units.
func (m systemd) enabled(ctx context.Context, service string) (bool, error) {
	id, err := m.id(ctx, service)
	if err != nil {
		return false, err
	}
	r, err := runner.Run(ctx, query("systemctl", "is-enabled", "--", id))
	return strings.TrimSpace(string(r.Stdout)) == "enabled", err
}

func (m systemd) apply(ctx context.Context, v verb, service string, _ state) error {
	id, err := m.id(ctx, service)
	if err != nil {
		return err
	}
	return control(ctx, "systemctl", "--no-ask-password", string(v), "--", id)
}
