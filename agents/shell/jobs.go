package shell

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/supervisor"
	"example.org/muster/internal/base/atomicfile"
)

const (
	mostRunning  = 256
	mostFinished = 500
	// statusLimit is how much of each stream one status reply holds.
	statusLimit = 2 << 20
	longestWait = 30.0 // Seconds.
)

// jobs are the directories of the started commands, each named by its handle.
type jobs struct {
	dir         string
	keep        time.Duration
	outputLimit int64
	log         zerolog.Logger
	starting    sync.Mutex
}

func (j *jobs) job(handle string) supervisor.Job { return supervisor.Job(filepath.Join(j.dir, handle)) }

// handleFor derives a UUID from the call, so that one handle names the job on
// all of its nodes.
func handleFor(req *agents.Request) string {
	b := sha256.Sum256([]byte(req.Caller + "\x00" + req.ID))
	b[6], b[8] = b[6]&0x0f|0x80, b[8]&0x3f|0x80 // Version 8, the RFC 9562 variant.
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16])
}

type startReply struct {
	Handle  string `json:"handle,omitempty"`
	Changed bool   `json:"changed"`
}

func (j *jobs) start(_ context.Context, req *agents.Request, in commandInput) (*startReply, error) {
	program, err := in.program(req.Secrets)
	if err != nil {
		return nil, err
	}
	if in.Noop {
		return &startReply{Changed: true}, nil
	}
	j.starting.Lock()
	defer j.starting.Unlock()
	if err := os.MkdirAll(j.dir, 0o700); err != nil {
		return nil, err
	}
	if err := atomicfile.Restrict(j.dir); err != nil {
		return nil, err
	}
	all, err := j.sweep()
	if err != nil {
		return nil, err
	}
	running := 0
	for _, s := range all {
		if s.Running {
			running++
		}
	}
	if running >= mostRunning {
		return nil, fmt.Errorf("%d jobs are running, which is the limit; wait for one or kill one", running)
	}
	handle := handleFor(req)
	err = j.job(handle).Start(supervisor.Spec{
		Program: program, Secrets: secretValues(req), OutputLimit: j.outputLimit,
		Record: supervisor.Record{Command: in.Command, User: in.User, Caller: req.Caller},
	})
	if err != nil {
		return nil, err
	}
	return &startReply{Handle: handle, Changed: true}, nil
}

// sweep removes the finished jobs that are too old or too many, and returns the
// rest by handle. It leaves alone whatever it cannot read as a job.
func (j *jobs) sweep() (map[string]supervisor.State, error) {
	entries, err := os.ReadDir(j.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	all := map[string]supervisor.State{}
	var finished []string
	for _, entry := range entries {
		s, err := j.job(entry.Name()).State()
		if err != nil {
			if !errors.Is(err, fs.ErrNotExist) {
				j.log.Warn().Err(err).Msg("Cannot read a shell job")
			}
			continue
		}
		all[entry.Name()] = s
		if !s.Running {
			finished = append(finished, entry.Name())
		}
	}
	ended := func(handle string) time.Time {
		if r := all[handle].Result; r != nil {
			return r.Ended
		}
		return all[handle].Started
	}
	slices.SortFunc(finished, func(a, b string) int { return ended(b).Compare(ended(a)) })
	for i, handle := range finished {
		if i < mostFinished && time.Since(ended(handle)) < j.keep {
			continue
		}
		delete(all, handle)
		if err := os.RemoveAll(string(j.job(handle))); err != nil {
			j.log.Warn().Err(err).Msg("Cannot remove an old shell job")
		}
	}
	return all, nil
}

type jobState struct {
	Status string `json:"status"`
	ending
}

func describe(s supervisor.State) jobState {
	switch r := s.Result; {
	case r != nil:
		return jobState{"stopped", ending{&r.ExitCode, r.Signal, r.TimedOut, r.Truncated}}
	case s.Running:
		return jobState{Status: "running"}
	}
	return jobState{Status: "failed"}
}

func (j *jobs) find(handle string) (supervisor.State, error) {
	s, err := j.job(handle).State()
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no job %s on this node", handle)
	}
	return s, err
}

type statusInput struct {
	Handle       string  `json:"handle"`
	StdoutOffset int64   `json:"stdout_offset"`
	StderrOffset int64   `json:"stderr_offset"`
	Wait         float64 `json:"wait"`
}

type statusReply struct {
	jobState
	output
	StdoutOffset int64 `json:"stdout_offset"`
	StderrOffset int64 `json:"stderr_offset"`
	More         bool  `json:"more"`
}

func (j *jobs) status(ctx context.Context, _ *agents.Request, in statusInput) (*statusReply, error) {
	if in.StdoutOffset < 0 || in.StderrOffset < 0 || in.Wait < 0 || in.Wait > longestWait {
		return nil, agents.Errorf(agents.InvalidInput, "offsets cannot be negative, and wait is from 0 to %v seconds", longestWait)
	}
	if _, err := j.find(in.Handle); err != nil {
		return nil, err
	}
	job := j.job(in.Handle)
	grown := func(stream supervisor.Stream, offset int64) bool {
		info, err := os.Stat(job.Path(stream))
		return err != nil || info.Size() > offset
	}
	deadline := time.Now().Add(time.Duration(in.Wait * float64(time.Second)))
	s, err := job.Await(ctx, func() bool {
		return !time.Now().Before(deadline) || grown(supervisor.Stdout, in.StdoutOffset) || grown(supervisor.Stderr, in.StderrOffset)
	})
	if err != nil {
		return nil, err
	}
	stdout, moreOut, errOut := readLog(job.Path(supervisor.Stdout), in.StdoutOffset, s.Running)
	stderr, moreErr, errErr := readLog(job.Path(supervisor.Stderr), in.StderrOffset, s.Running)
	return &statusReply{
		jobState: describe(s), output: newOutput(stdout, stderr), More: moreOut || moreErr,
		StdoutOffset: in.StdoutOffset + int64(len(stdout)), StderrOffset: in.StderrOffset + int64(len(stderr)),
	}, errors.Join(errOut, errErr)
}

// readLog returns the next part of a stream, which never ends inside a character
// that the part after it could complete.
func readLog(path string, offset int64, growing bool) (part []byte, more bool, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, false, err
	}
	defer f.Close()
	if part, err = io.ReadAll(io.NewSectionReader(f, offset, statusLimit+1)); err != nil {
		return nil, false, err
	}
	if more = len(part) > statusLimit; more || growing {
		part = wholeRunes(part[:min(len(part), statusLimit)])
	}
	return part, more, nil
}

type listedJob struct {
	jobState
	ID      string `json:"id"`
	Command string `json:"command"`
	User    string `json:"user"`
	Caller  string `json:"caller"`
	PID     int    `json:"pid"`
	Started int64  `json:"started"`
}

type listReply struct {
	Jobs map[string]listedJob `json:"jobs"`
}

func (j *jobs) list(context.Context, *agents.Request, struct{}) (*listReply, error) {
	all, err := j.sweep()
	reply := &listReply{Jobs: map[string]listedJob{}}
	for handle, s := range all {
		reply.Jobs[handle] = listedJob{describe(s), handle, s.Command, s.User, s.Caller, s.PID, s.Started.Unix()}
	}
	return reply, err
}

type killInput struct {
	Handle string `json:"handle"`
	Noop   bool   `json:"noop"`
}

type killReply struct {
	jobState
	Changed bool `json:"changed"`
}

func (j *jobs) kill(ctx context.Context, _ *agents.Request, in killInput) (*killReply, error) {
	s, err := j.find(in.Handle)
	if err != nil {
		return nil, err
	}
	changed := s.Running
	if changed && !in.Noop {
		if s, err = j.job(in.Handle).Kill(ctx); err != nil {
			return nil, fmt.Errorf("the job has not ended: %w", err)
		}
	}
	if !s.Running && s.Result == nil {
		err = fmt.Errorf("the job lost its supervisor, so it cannot be ended from here; if it still runs, its process group is %d", s.PID)
	}
	return &killReply{describe(s), changed}, err
}
