package fleettest

import (
	"bufio"
	"encoding/json"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

func scriptLab(ts *testscript.TestScript, bin string, flags []string) {
	work := ts.Getenv("WORK")
	dir := filepath.Join(work, "lab")
	// The lab lives as long as this shell, which ends with its stdin.
	cmd := exec.Command(filepath.Join(bin, "mcod"), slices.Concat([]string{"lab", "--dir", dir}, flags, []string{"--", "sh", "-c", `echo "$MCO_CONFIG"; exec cat`})...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = work, &stderr
	cmd.Env = append(environ(bin, work), "PATH="+ts.Getenv("PATH"), "WORK="+work)
	stdin, err := cmd.StdinPipe()
	ts.Check(err)
	stdout, err := cmd.StdoutPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	config, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		err := cmd.Wait()
		ts.Fatalf("the lab did not start: %v\n%s", err, stderr.String())
	}
	ts.Defer(func() {
		stdin.Close()
		_ = cmd.Wait() // The script has had its verdict.
	})
	ts.Setenv("MCO_CONFIG", strings.TrimSpace(config))
	ts.Setenv("MUSTER_LAB", dir)
}

func scriptStatus(ts *testscript.TestScript, _ bool, args []string) {
	if len(args) < 2 {
		ts.Fatalf("usage: status N COMMAND...")
	}
	got := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit status %d, want %s", got, args[0])
	}
}

func scriptUntil(ts *testscript.TestScript, negated bool, args []string) {
	if len(args) == 0 {
		ts.Fatalf("usage: until COMMAND...")
	}
	if !eventually(func() bool { return ts.Exec(args[0], args[1:]...) == nil != negated }) {
		ts.Fatalf("gave up after %v", Patience)
	}
}

func scriptValidJSON(ts *testscript.TestScript, _ bool, args []string) {
	if len(args) != 1 || !json.Valid([]byte(ts.ReadFile(args[0]))) {
		ts.Fatalf("%v is not one JSON document", args)
	}
}
