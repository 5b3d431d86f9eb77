package mcod

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"
)

// daemonize starts this program again with args, in a new session. It returns once
// the child has run for a second and, if pidFile is set, has written it.
func daemonize(args []string, pidFile string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.Command(program, args...)
	if child.SysProcAttr, err = newSession(); err != nil {
		return err
	}
	if err := child.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- child.Wait() }()
	for started := pidFile == ""; ; {
		select {
		case err := <-ended:
			return fmt.Errorf("the daemon ended at once (%w); run it with --no-daemonize to see why",
				cmp.Or(err, errors.New("exit status 0")))
		case <-time.After(time.Second):
		}
		if !started {
			written, _ := os.ReadFile(pidFile) // It may not be there yet.
			started = string(written) == string(pidText(child.Process.Pid))
		}
		if started {
			return nil
		}
	}
}
