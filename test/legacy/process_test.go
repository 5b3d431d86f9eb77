//go:build legacy

// Package legacy tests Muster beside Debian's MCollective, on real middleware that
// each test starts on loopback.
package legacy

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

const (
	patience        = 3 * time.Minute
	commandPatience = 45 * time.Second
)

// A daemon can be stopped and started again, and is stopped when the test ends.
type daemon struct {
	t         *testing.T
	env, argv []string
	log       string
	running   *exec.Cmd
}

func start(t *testing.T, env []string, argv ...string) *daemon {
	d := &daemon{t: t, env: env, argv: argv, log: filepath.Join(t.TempDir(), "log")}
	t.Cleanup(func() {
		if d.stop(); t.Failed() {
			text := read(d.log)
			t.Logf("%s:\n%s", argv, text[max(0, len(text)-700):])
		}
	})
	d.start()
	return d
}

func (d *daemon) start() {
	log, err := os.OpenFile(d.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	fleettest.Check(d.t, err)
	defer log.Close()
	cmd := exec.Command(d.argv[0], d.argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = filepath.Dir(d.log), append(os.Environ(), d.env...), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	fleettest.Check(d.t, cmd.Start())
	d.running = cmd
}

func (d *daemon) stop() {
	if d.running != nil {
		_ = syscall.Kill(-d.running.Process.Pid, syscall.SIGKILL) // It may have ended by itself.
		_ = d.running.Wait()
		d.running = nil
	}
}

// An outcome is what a command printed, and its exit status.
type outcome struct {
	stdout, stderr string
	status         int
}

func (o outcome) String() string { return fmt.Sprintf("status %d\n%s%s", o.status, o.stdout, o.stderr) }

func run(env []string, argv ...string) outcome {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return outcome{stderr: err.Error(), status: -1}
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// eventually repeats attempt until it has no complaint. Discovery on this protocol
// is a race against a timer, which a busy machine can lose.
func eventually(t *testing.T, limit time.Duration, attempt func() error) {
	t.Helper()
	for deadline := time.Now().Add(limit); ; time.Sleep(200 * time.Millisecond) {
		err := attempt()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func holds(text string, wanted ...string) error {
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			return fmt.Errorf("no %q in:\n%s", want, text)
		}
	}
	return nil
}

func binary(t *testing.T, name string) string { return filepath.Join(fleettest.Bin(t), name) }

func read(path string) string {
	text, _ := os.ReadFile(path) // Callers wait for it to hold something.
	return string(text)
}

func write(t *testing.T, path, text string) string {
	fleettest.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	fleettest.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fleettest.Check(t, err)
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

func awaitPort(t *testing.T, port string) {
	t.Helper()
	eventually(t, patience, func() error {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		if err == nil {
			conn.Close()
		}
		return err
	})
}
