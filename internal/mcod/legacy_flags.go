package mcod

import (
	"github.com/spf13/cobra"

	"example.org/muster/internal/config"
)

// addLegacyFlags adds the flags of mcollectived, so that MCollective's init scripts
// work with a link of that name to mcod.
func addLegacyFlags(root *cobra.Command, e *env) {
	var pidFile string
	var detach bool
	flags := root.Flags()
	flags.StringVarP(&pidFile, "pidfile", "p", "", "keep the process id in `FILE`")
	flags.StringVar(&pidFile, "pid", "", "short for --pidfile")
	flags.Lookup("pid").Hidden = true
	flags.BoolVar(&detach, "daemonize", false, "go into the background")
	flags.BoolFunc("no-daemonize",
		"stay in the foreground (the default)", func(string) error { detach = false; return nil })

	serve := root.RunE
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if detach {
			cfg, err := e.load(config.Node, nil)
			if err != nil {
				return err
			}
			return daemonize([]string{"--config", cfg.File(), "--pidfile", pidFile}, pidFile)
		}
		if pidFile != "" {
			remove, err := writePIDFile(pidFile)
			if err != nil {
				return err
			}
			defer remove()
		}
		return serve(cmd, args)
	}
}
