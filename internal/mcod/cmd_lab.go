package mcod

import (
	"cmp"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/mcod/lab"
)

func newLabCommand(e *env) *cobra.Command {
	var (
		spec    lab.Spec
		noStart bool
		shard   string
		fixed   bool
	)
	cmd := &cobra.Command{
		Use:   "lab [flags] [-- COMMAND...]",
		Short: "Run a broker and a fleet of nodes on this host",
		Long: `Runs a broker and nodes on a free loopback port, with real TLS connections and
the production code. Once all nodes have joined it runs COMMAND, or a shell,
with MCO_CONFIG set and mco on the PATH, and exits with its status.
MUSTER_LAB names the folder that holds the lab's files.`,
		Example: `  mcod lab
  mcod lab --nodes 100 -- mco rpc rpcutil ping
  mcod lab --dir mylab --agents shell,process --no-start`,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) > 0 && cmd.ArgsLenAtDash() != 0:
				return fmt.Errorf("unexpected argument %q; a command goes after --", args[0])
			case cmd.Flags().Changed("nodes") && spec.Nodes < 1:
				return errors.New("--nodes must be at least 1")
			case (noStart || shard != "") && spec.Dir == "":
				return errors.New("--no-start and --shard need --dir")
			case noStart && len(args) > 0:
				return errors.New("--no-start runs no command")
			}
			options := lab.Options{Agents: e.agents, Temporary: spec.Dir == "", FixedFiles: fixed}
			if shard != "" {
				return lab.RunShard(cmd.Context(), spec.Dir, shard, options, os.Stdin, e.stdout)
			}
			if options.Temporary {
				var err error
				if spec.Dir, err = os.MkdirTemp("", "muster-lab-"); err != nil {
					return err
				}
				defer os.RemoveAll(spec.Dir)
			}
			for _, f := range e.agents {
				spec.Known = append(spec.Known, f.Name)
			}
			files, err := lab.Write(spec, func(warning string) { fmt.Fprintln(e.stderr, "mcod: warning:", warning) })
			if err != nil {
				return err
			}
			if noStart {
				fmt.Fprintf(
					e.stderr,
					"Wrote a lab of %d nodes. Run its parts with:\n"+
						"  mcod broker --config %s\n  mcod --config %s\n  mco ping --config %s\n",
					len(files.Nodes),
					files.BrokerConfig(),
					files.NodeConfig(files.Nodes[0]),
					files.UserConfig(files.User),
				)
				return nil
			}
			running, err := lab.Start(cmd.Context(), files, options)
			if err != nil {
				return err
			}
			defer running.Close()
			return e.runInLab(files, args)
		},
	}
	f := cmd.Flags()
	f.IntVar(&spec.Nodes, "nodes", 0, "make node1.lab to node`N`.lab (default 12)")
	f.StringVar(&spec.Fleet, "fleet", "", "make a node of each subfolder of `DIR`, with its facts.yaml and classes.txt")
	f.StringVar(&spec.Security, "security", "", "the `PROVIDER`: x509, psk or sshkey (default x509)")
	f.StringArrayVar(&spec.Users, "user", nil, "add the user `NAME`; the first is the administrator (default operator)")
	f.StringSliceVar(&spec.Agents, "agents", nil, "turn on these `AGENTS` beside rpcutil; they act on this real host")
	f.StringVar(&spec.Dir, "dir", "", "keep the files in `DIR`, and start from those that are there")
	f.BoolVar(&noStart, "no-start", false, "only write the files")
	f.BoolVar(&fixed, "fixed-files", false, "do not look for changed facts, classes or agents, to save processor time")
	f.StringVar(&shard, "shard", "", "run only share `I/N` of the nodes in --dir, and no broker, until stdin ends")
	cmd.MarkFlagsMutuallyExclusive("nodes", "fleet")
	return cmd
}

// runInLab runs a command, or the user's shell, and returns its exit status.
func (e *env) runInLab(files *lab.Files, args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// The command itself is looked up on this PATH too.
	err = errors.Join(
		os.Setenv("PATH", filepath.Dir(self)+string(os.PathListSeparator)+os.Getenv("PATH")),
		os.Setenv("MCO_CONFIG", files.UserConfig(files.User)), os.Setenv("MUSTER_LAB", files.Dir))
	if err != nil {
		return err
	}
	if err := checkMCO(); err != nil {
		return err
	}
	if len(args) == 0 {
		args = []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh")}
		if runtime.GOOS == "windows" {
			args[0] = cmp.Or(os.Getenv("ComSpec"), "cmd")
		}
		fmt.Fprintf(e.stderr, "A lab of %d nodes is running. Try `mco ping`; `exit` ends it.\n", len(files.Nodes))
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, e.stdout, e.stderr

	// Ctrl-C reaches the command from the terminal, and the lab outlives it.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		return err
	}
	code, err := runner.AwaitForeground(cmd, signals)
	if code != 0 {
		return exitStatus(code)
	}
	return err
}

// checkMCO fails if the mco on the PATH is another program, such as MCollective's.
// That program would ignore MCO_CONFIG, and send commands meant for the lab to a
// real fleet.
func checkMCO() error {
	path, err := exec.LookPath("mco")
	if err != nil {
		return nil // The command may not need it, and will say so if it does.
	}
	if info, err := buildinfo.ReadFile(path); err != nil || info.Path != "example.org/muster/cmd/mco" {
		return fmt.Errorf("%s is not Muster's mco; put that beside mcod, or first on the PATH", path)
	}
	return nil
}
