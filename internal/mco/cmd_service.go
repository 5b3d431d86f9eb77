package mco

import (
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
)

func serviceCommand(a *app) *cobra.Command {
	actions := []string{"status", "start", "stop", "restart", "reload", "enable", "disable"}
	cmd := &cobra.Command{
		Use: "service {" + strings.Join(actions, "|") + "} NAME", Short: "Inspect, start or stop a service", Args: takes(2, 2),
		Example: `  mco service nginx status
  mco service restart nginx -F role=web --batch 2 --max-failures 0`,
	}
	call := newHostCall(cmd, "service")
	call.noopFlag()
	flags := addCallFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		action, name, err := actionAndName(cmd, args, actions)
		if err != nil {
			return err
		}
		call.set("service", name)
		return call.send(a, flags, action, a.grouped(func(r client.Result) string {
			s := decode[struct {
				Status, Detail string
				Enabled        *bool
			}](r)
			if r.Outcome != client.OK {
				return ""
			}
			text := s.Status
			if s.Enabled != nil {
				text += map[bool]string{true: ", enabled", false: ", not enabled"}[*s.Enabled]
			}
			return noted(text, s.Detail, call.change(r, "changed", action))
		}))
	}
	return cmd
}
