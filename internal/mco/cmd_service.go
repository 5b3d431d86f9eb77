package mco

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
)

func serviceActions() []string {
	return []string{"status", "start", "stop", "restart", "reload", "enable", "disable"}
}

func newServiceCommand(a *app) *cobra.Command {
	var opts actionOptions
	cmd := &cobra.Command{
		Use:   "service {" + strings.Join(serviceActions(), "|") + "} NAME",
		Short: "Inspect, start or stop a service",
		Example: `  mco service nginx status
  mco service restart nginx -F role=web --batch 2`,
		Args: takes(2, 2),
		RunE: runWith(a, &opts, runService),
	}
	opts.addFlags(cmd)
	opts.inputs.addNoop()
	return cmd
}

func runService(ctx context.Context, a *app, opts actionOptions, args []string) error {
	action, name, err := actionAndName(args, serviceActions())
	if err != nil {
		return err
	}
	opts.inputs.set("service", name)
	return a.callAction(ctx, opts, "service", action, a.serviceView(action, opts.inputs.noop()))
}

func (a *app) serviceView(action string, noop bool) view {
	v := a.grouped(func(r client.Result) string { return describeService(r, action, noop) })
	if action == "status" {
		return a.statusLines(v, nameOnRight, textOutput("status"))
	}
	return v
}

func describeService(r client.Result, action string, noop bool) string {
	service := decode[struct {
		Status, Detail string
		Enabled        *bool
		DaemonReload   bool `json:"daemon_reload"`
		Journal        string
	}](r)
	if r.Outcome != client.OK {
		return service.Journal
	}
	text := service.Status
	switch {
	case service.Enabled == nil:
	case *service.Enabled:
		text += ", enabled"
	default:
		text += ", not enabled"
	}
	var reloaded string
	if service.DaemonReload {
		reloaded = "with its changed unit file"
	}
	return noted(text, service.Detail, describeChange(r, noop, "changed", action), reloaded)
}
