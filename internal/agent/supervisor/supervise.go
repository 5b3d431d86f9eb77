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

// Intercept runs the supervisor or a program's watchdog and exits, if this process was
// started as one. Otherwise it returns at once. Call it first in main.
func Intercept() {
	runner.Intercept()
	if len(os.Args) != 3 || os.Args[1] != argument {
		return
	}
	// A signal sent to the daemon by name also reaches the supervisor, and must not end it.
	// The signals are caught instead of ignored, because the program would inherit an
	// ignored signal.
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
	stdout, err := createOutputFile(j.Path(Stdout), spec.OutputLimit)
	if err != nil {
		return err
	}
	stderr, err := createOutputFile(j.Path(Stderr), spec.OutputLimit)
	if err != nil {
		return err
	}
	secrets := mask.New(spec.Secrets...)
	maskedOut, maskedErr := secrets.Writer(stdout), secrets.Writer(stderr)
	spec.Program.Stdout, spec.Program.Stderr, spec.Program.Limit = maskedOut, maskedErr, -1
	p, err := runner.Start(runner.Track(context.Background(), j.file(processesDir)), spec.Program)
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	record := spec.Record
	record.Version, record.PID, record.Started = formatVersion, p.PID(), time.Now()
	record.Command, record.User = secrets.String(record.Command), secrets.String(record.User)
	if err := j.write(recordFile, record); err != nil {
		stop() // Without its record, nobody could find the job to end it.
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
	return j.write(resultFile, Ending{
		Ended: time.Now(), ExitCode: r.ExitCode, Signal: r.Signal,
		TimedOut: errors.Is(stopped, runner.ErrTimeout), Truncated: lost != nil,
	})
}

// An outputFile stores the first bytes of a stream. When it or the disk is full,
// further output is dropped and the program keeps running.
type outputFile struct {
	file      *os.File
	remaining int64
	lost      error
}

func createOutputFile(path string, limit int64) (*outputFile, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return &outputFile{file: f, remaining: limit}, err
}

func (l *outputFile) Write(p []byte) (int, error) {
	if l.lost == nil {
		var n int
		n, l.lost = l.file.Write(p[:min(int64(len(p)), l.remaining)])
		l.remaining -= int64(n)
		if l.lost == nil && n < len(p) {
			l.lost = errors.New("the log is full")
		}
	}
	return len(p), nil
}

func (l *outputFile) close() error { return errors.Join(l.lost, l.file.Sync(), l.file.Close()) }
