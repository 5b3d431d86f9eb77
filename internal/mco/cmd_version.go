package mco

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/version"
)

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
