package mco

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/version"
)

// infoCommands returns the commands for looking at the fleet and at mco itself.
func infoCommands(a *app) []*cobra.Command {
	return []*cobra.Command{
		factsCommand(a), inventoryCommand(a), nodesCommand(a), completionCommand(a),
		parent("plugin", "Describe and write agents", pluginDocCommand(a), pluginGenerateCommand(a)),
		parent("config", "Look at the configuration", configShowCommand(a)),
		parent("policy", "Check policy files", policyCheckCommand(a)),
	}
}

// addJSONFlag is for a command that prints one document, and has no results.
func addJSONFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().BoolP("json", "j", false, "print one JSON document")
}

func versionCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the release and the commit", Args: takes(0, 0)}
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		build := struct {
			Version  string `json:"version"`
			Commit   string `json:"commit"`
			Go       string `json:"go"`
			Platform string `json:"platform"`
		}{version.Release, version.Commit(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		if *asJSON {
			return a.printJSON(build)
		}
		_, err := fmt.Fprintf(a.stdout, "mco %s (commit %s, %s, %s)\n", build.Version, build.Commit, build.Go, build.Platform)
		return err
	}
	return cmd
}
