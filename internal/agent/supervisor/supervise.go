package supervisor

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"example.org/muster/internal/base/mask"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/runner"
)

// Intercept returns at once, unless this process was started as a supervisor:
// then it does that work and exits. Call it first in main.
func Intercept() {
	if len(os.Args) != 3 || os.Args[1] != argument {
		return
	}
	// A signal meant for the daemon, sent by name, must not orphan the job.
	// Ignoring them outright would pass that on to the program.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE)
	if err := Job(os.Args[2]).supervise(); err != nil {
		fmt.Println(printable.Line(err.Error()))
		os.Exit(1)
	}
	os.Exit(0)
}

func (j Job) supervise() error {
	var spec Spec
	if err := gob.NewDecoder(os.Stdin).Decode(&spec); err != nil {
		return fmt.Errorf("reading the job from the daemon: %w", err)
	}
	lock := flock.New(j.file(lockFile))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	stdout, err := createLog(j.Path(Stdout), spec.OutputLimit)
	if err != nil {
		return err
	}
	stderr, err := createLog(j.Path(Stderr), spec.OutputLimit)
	if err != nil {
		return err
	}
	secrets := mask.New(spec.Secrets...)
	maskedOut, maskedErr := secrets.Writer(stdout), secrets.Writer(stderr)
	spec.Program.Stdout, spec.Program.Stderr, spec.Program.Limit = maskedOut, maskedErr, -1
	p, err := runner.Start(spec.Program)
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	record := spec.Record
	record.Version, record.PID, record.Started = formatVersion, p.PID(), time.Now()
	record.Command, record.User = secrets.String(record.Command), secrets.String(record.User)
	if err := j.write(recordFile, record); err != nil {
		stop() // Nobody could find the job to end it.
		_, stopped := p.Wait(ctx)
		return errors.Join(err, stopped)
	}
	fmt.Print(ready)
	go func() {
		for range time.Tick(pollInterval) {
			if _, err := os.Lstat(j.file(killFile)); err == nil {
				stop()
				return
			}
		}
	}()

	r, stopped := p.Wait(ctx)
	lost := errors.Join(maskedOut.Close(), maskedErr.Close(), stdout.close(), stderr.close())
	return j.write(resultFile, Result{
		Ended: time.Now(), ExitCode: r.ExitCode, Signal: r.Signal,
		TimedOut: errors.Is(stopped, runner.ErrTimeout), Truncated: lost != nil,
	})
}

// A log stores the first bytes of a stream. A full log or disk loses output and
// leaves the program running.
type log struct {
	file *os.File
	room int64
	lost error
}

func createLog(path string, limit int64) (*log, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return &log{file: f, room: limit}, err
}

func (l *log) Write(p []byte) (int, error) {
	if l.lost == nil {
		var n int
		n, l.lost = l.file.Write(p[:min(int64(len(p)), l.room)])
		if l.room -= int64(n); l.lost == nil && n < len(p) {
			l.lost = errors.New("the log is full")
		}
	}
	return len(p), nil
}

func (l *log) close() error { return errors.Join(l.lost, l.file.Sync(), l.file.Close()) }
