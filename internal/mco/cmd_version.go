package mco

import (
	"context"
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/version"
)

func newVersionCommand(a *app) *cobra.Command {
	var opts jsonOptions
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the release and the commit",
		Args:  takes(0, 0),
		RunE:  runWith(a, &opts, runVersion),
	}
	addJSONFlag(cmd, &opts.json)
	return cmd
}

func runVersion(_ context.Context, a *app, opts jsonOptions, _ []string) error {
	build := struct {
		Version  string `json:"version"`
		Commit   string `json:"commit"`
		Go       string `json:"go"`
		Platform string `json:"platform"`
	}{version.Release, version.Commit(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	if opts.json {
		return a.printJSON(build)
	}
	_, err := fmt.Fprintf(a.stdout, "mco %s (commit %s, %s, %s)\n", build.Version, build.Commit, build.Go, build.Platform)
	return err
}
