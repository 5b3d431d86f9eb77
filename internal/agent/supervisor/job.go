// Package supervisor runs programs that outlive the daemon. Each job is watched
// by a copy of the daemon's own executable, which stores the output and the exit
// status in the job's directory:
//
//	job.json     what was started; written once the program runs
//	stdout       output so far, with secrets masked
//	stderr
//	result.json  how it ended; written after the output is complete
//	lock         locked for as long as the supervisor lives
//	kill         made by anyone who wants the job stopped
//	processes/   package runner's record of the program, while it runs
//
// A job is never signalled by a stored process id alone, because after a reboot that id
// could belong to another process. If the supervisor dies, the program is stopped.
package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/base/runner"
)

const (
	formatVersion = 1
	pollInterval  = 200 * time.Millisecond

	recordFile = "job.json"
	resultFile = "result.json"
	lockFile   = "lock"
	killFile   = "kill"

	processesDir = "processes"
)

// A Job is the directory of one supervised program.
type Job string

// A Stream names one of a job's outputs.
type Stream string

// The streams.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// A Record says what a job is.
type Record struct {
	Version int       `json:"version"`
	Command string    `json:"command"`
	User    string    `json:"user,omitempty"`
	Caller  string    `json:"caller"`
	PID     int       `json:"pid"`
	Started time.Time `json:"started"`
}

// An Ending says how a job ended.
type Ending struct {
	Ended    time.Time `json:"ended"`
	ExitCode int       `json:"exitcode"`
	Signal   string    `json:"signal,omitempty"`
	TimedOut bool      `json:"timed_out,omitempty"`
	// Truncated says that not all of the output could be stored.
	Truncated bool `json:"truncated,omitempty"`
}

// A State is a job as it is now. A job that is not running and has no Result
// lost its supervisor, as in a crash of the host.
type State struct {
	Record
	Running bool
	Result  *Ending
}

// Path returns the file that holds a stream.
func (j Job) Path(s Stream) string { return j.file(string(s)) }

func (j Job) file(name string) string { return filepath.Join(string(j), name) }

// State reads the job. The error matches fs.ErrNotExist if there is none. Once
// a job is not running, its output is complete.
func (j Job) State() (State, error) {
	var s State
	if err := j.read(recordFile, &s.Record); err != nil {
		return s, err
	}
	if s.Version > formatVersion {
		return s, fmt.Errorf("%s has format %d, from a later release; this one reads format %d", j, s.Version,
			formatVersion)
	}
	// The lock is tested before the result is read, because a supervisor writes its result
	// before it releases the lock.
	lock := flock.New(j.file(lockFile))
	defer lock.Close()
	free, err := lock.TryRLock()
	if err != nil {
		return s, err
	}
	err = j.read(resultFile, &s.Result)
	if errors.Is(err, fs.ErrNotExist) {
		s.Running, err = !free, nil
	}
	return s, err
}

// Await polls the job and returns its state once it has ended, or once done returns
// true. done may be nil.
func (j Job) Await(ctx context.Context, done func() bool) (State, error) {
	for {
		s, err := j.State()
		if err != nil || !s.Running || done != nil && done() {
			return s, err
		}
		select {
		case <-ctx.Done():
			return s, context.Cause(ctx)
		case <-time.After(pollInterval / 4):
		}
	}
}

// Kill has the supervisor stop the job, and waits until it has.
func (j Job) Kill(ctx context.Context) (State, error) {
	if err := os.WriteFile(j.file(killFile), nil, 0o600); err != nil {
		return State{}, err
	}
	return j.Await(ctx, nil)
}

// StopOrphan stops the program of a job that lost its supervisor, in case its watchdog
// was killed too.
func (j Job) StopOrphan() { runner.StopOrphans(j.file(processesDir)) }

func (j Job) read(name string, into any) error {
	data, err := os.ReadFile(j.file(name))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s: %w", j.file(name), err)
	}
	return nil
}

func (j Job) write(name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return atomicfile.Write(j.file(name), append(data, '\n'), 0o600)
}
