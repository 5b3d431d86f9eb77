package runner

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// TestMain lets the test's executable act as a daemon that runs the command in
// $RUNNER_TEST_COMMAND, and as its watchdog.
func TestMain(m *testing.M) {
	Intercept()
	var c Command
	if json.Unmarshal([]byte(os.Getenv("RUNNER_TEST_COMMAND")), &c) != nil {
		os.Exit(m.Run())
	}
	p, err := Start(Track(context.Background(), filepath.Join(c.Dir, "records")), c)
	if err != nil {
		os.Exit(1)
	}
	fmt.Println(p.PID())
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
}

// orphan starts c in a process that is then killed, and returns the program's record.
func orphan(t *testing.T, c Command) record {
	t.Helper()
	encoded, _ := json.Marshal(c) // It has no readers or writers.
	daemon := exec.Command(os.Args[0])
	daemon.Env = append(os.Environ(), "RUNNER_TEST_COMMAND="+string(encoded))
	out, _ := daemon.Output() // It ends by KILL.
	pid, err := strconv.Atoi(strings.TrimSpace(string(out)))
	if err != nil {
		t.Fatal(err)
	}
	started, _ := inspect(pid)
	return record{PID: pid, Started: started}
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(processPoll) {
		if time.Now().After(deadline) {
			t.Fatal("it never happened that " + what)
		}
	}
}

func TestAnOutlivingProgramKeepsItsTimeLimit(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := orphan(t, Command{Path: "sleep", Args: []string{"90"}, Dir: dir, Outlive: true, Timeout: 4 * time.Second})
	if left := StopOrphans(filepath.Join(dir, "records")); len(left) != 1 || left[0].PID != r.PID || !r.running() {
		t.Fatalf("before its time limit, the running programs are %+v", left)
	}
	await(t, "the program ends", func() bool { return !r.running() })
}

func TestAnOrphansTemporaryDirectoryIsRemoved(t *testing.T) {
	t.Parallel()
	temp := t.TempDir()
	r := orphan(t, Command{Path: "sleep", Args: []string{"90"}, Dir: t.TempDir(), TempDir: temp})
	await(t, "the directory is removed", func() bool {
		_, err := os.Stat(temp)
		return os.IsNotExist(err)
	})
	if r.running() {
		t.Error("the program still runs")
	}
}

func TestTheBackgroundOfAnExitedProgramSurvivesTheDaemon(t *testing.T) {
	t.Parallel()
	dir, temp := t.TempDir(), t.TempDir()
	// Wait cannot return while the second line of the output is unread.
	live, liveInput := io.Pipe()
	defer live.Close()
	p, err := Start(Track(t.Context(), dir), Command{
		Path: "sh", Args: []string{"-c", "sleep 90 & echo $!; echo unread"}, Stdout: liveInput, TempDir: temp,
	})
	if err != nil {
		t.Fatal(err)
	}
	path, watchdog := p.tracker.file.Name(), p.tracker.watchdog
	go func() { _, _ = p.Wait(context.Background()) }()
	var sleeper record
	if _, err := fmt.Fscan(live, &sleeper.PID); err != nil {
		t.Fatal(err)
	}
	sleeper.Started, _ = inspect(sleeper.PID)
	defer func() { _ = syscall.Kill(sleeper.PID, syscall.SIGKILL) }()
	await(t, "the exit is recorded", func() bool {
		r, _ := readRecord(path)
		return r.Outlive
	})

	watchdog.input.(io.Closer).Close() // The daemon's death does the same.
	await(t, "the watchdog ends", func() bool {
		_, ended := inspect(watchdog.cmd.Process.Pid)
		return ended
	})
	if _, err := os.Stat(temp); !os.IsNotExist(err) {
		t.Errorf("the temporary directory is left: %v", err)
	}
	if left := StopOrphans(dir); len(left) > 0 || !sleeper.running() {
		t.Errorf("running is %v, and the orphans are %v", sleeper.running(), left)
	}
}

// A session belongs to the record only if its processes have the id "own".
func TestOnlyTheRecordedProgramIsStopped(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, script, id string
		noPID, stopped   bool
	}{
		{"another leader", "echo $$; exec sleep 90", "other", false, false},
		{"another session with no leader", "sleep 90 & echo $!", "other", false, false},
		{"its own session with no leader", "sleep 90 & echo $!", "own", false, true},
		{"its own session, started too late to be recorded", "echo $$; exec sleep 90", "own", true, true},
	} {
		cmd := exec.Command("sh", "-c", c.script)
		cmd.Env, cmd.SysProcAttr = append(os.Environ(), record{ID: c.id}.variable()), &syscall.SysProcAttr{Setsid: true}
		out, err := cmd.StdoutPipe()
		if err != nil || cmd.Start() != nil {
			t.Fatal("cannot start the shell")
		}
		var sleeper record
		if _, err := fmt.Fscan(out, &sleeper.PID); err != nil {
			t.Fatal(err)
		}
		sleeper.Started, _ = inspect(sleeper.PID)
		await(t, "sleep runs", func() bool {
			command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", sleeper.PID))
			return strings.HasPrefix(string(command), "sleep") && procStat{pid: sleeper.PID}.hasVariable("MUSTER_RUN_ID="+c.id)
		})
		dir := t.TempDir()
		r := record{Version: recordVersion, ID: "own"}
		if !c.noPID {
			r.PID, r.Started = cmd.Process.Pid, "earlier"
		}
		line, _ := json.Marshal(r)
		if err := os.WriteFile(filepath.Join(dir, "own.json"), line, 0o600); err != nil {
			t.Fatal(err)
		}
		if left := StopOrphans(dir); len(left) > 0 || sleeper.running() == c.stopped {
			t.Errorf("%s: running is %v, and the orphans are %v", c.name, sleeper.running(), left)
		}
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // The unreaped shell keeps the id in use.
		_ = cmd.Wait()
	}
}
