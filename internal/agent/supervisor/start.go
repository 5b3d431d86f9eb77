package supervisor

import (
	"bufio"
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"example.org/muster/internal/base/runner"
)

const (
	// argument makes the daemon's executable a supervisor.
	argument = "supervise-job"
	ready    = "ready\n"
)

// A Spec describes a job to start.
type Spec struct {
	// Program has no readers or writers.
	Program runner.Command
	// Record's Command, User and Caller are stored.
	Record Record
	// Secrets are masked in all that is stored.
	Secrets [][]byte
	// OutputLimit is how many bytes of each stream are stored.
	OutputLimit int64
}

// Start makes the job's directory, which must not exist, and returns once the
// program runs. The running executable must call [Intercept].
func (j Job) Start(ctx context.Context, spec Spec) error {
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("finding the daemon's executable, to supervise the job: %w", err)
	}
	// The spec goes through a pipe, so that secrets appear in no file and no process list.
	// It is encoded with gob, because secrets need not be UTF-8.
	var input bytes.Buffer
	if err := gob.NewEncoder(&input).Encode(spec); err != nil {
		return err
	}
	if err := os.Mkdir(string(j), 0o700); err != nil {
		return err
	}
	answers, output := io.Pipe()
	defer answers.Close()
	p, err := runner.Start(ctx, runner.Command{
		Path:    self,
		Args:    []string{argument, string(j)},
		Dir:     spec.Program.Dir,
		Stdin:   &input,
		Stdout:  output,
		Limit:   4096,
		Outlive: true,
	})
	if err == nil {
		go func() {
			r, _ := p.Wait(context.Background()) // Nothing stops it, so there is no error.
			output.CloseWithError(fmt.Errorf("the job's supervisor %s: %s", r.Ending(), bytes.TrimSpace(r.Stderr)))
		}()
		var answer string
		answer, err = bufio.NewReader(answers).ReadString('\n')
		if err == nil && answer != ready {
			err = errors.New(strings.TrimSpace(answer))
		}
	}
	if err != nil {
		os.RemoveAll(string(j))
	}
	return err
}
