// Package fleettest runs the real mco and mcod for tests: in scripts, with
// [Scripts], and as a broker and nodes in separate processes, with [New].
package fleettest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/rogpeppe/go-internal/testscript"

	"example.org/muster/internal/base/retry"
)

// Root returns the directory that holds go.mod.
func Root(t testing.TB) string {
	t.Helper()
	root, err := findRoot()
	if err != nil {
		t.Fatal(err)
	}
	return root
}

var findRoot = sync.OnceValues(func() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.Join(errors.New("no go.mod above the working directory"), err)
})

// Bin returns the directory that holds mco and mcod: $MUSTER_BIN, or else bin/test
// in the repository, brought up to date first.
func Bin(t testing.TB) string {
	t.Helper()
	dir, err := build()
	if err != nil {
		t.Fatal(err)
	}
	// Looking at them ties go test's cached results to these very binaries.
	for _, name := range []string{"mco", "mcod"} {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

var build = sync.OnceValues(func() (string, error) {
	if dir := os.Getenv("MUSTER_BIN"); dir != "" {
		return filepath.Abs(dir)
	}
	root, err := findRoot()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "bin", "test")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, ".lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	cmd := exec.Command("go", "build", "-o", dir+string(filepath.Separator), "./cmd/...")
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the binaries: %w\n%s", err, out)
	}
	return dir, nil
})

// Patience is how long a test waits for anything. It is generous, for loaded
// machines: no passing test waits that long.
const Patience = 90 * time.Second

// Eventually waits until condition holds, and fails the test if it never does.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	if !eventually(condition) {
		t.Fatalf("waited %v in vain until %s", Patience, what)
	}
}

func eventually(condition func() bool) bool {
	deadline := time.Now().Add(Patience)
	backoff := retry.NewBackoff(5*time.Millisecond, 200*time.Millisecond)
	for !condition() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(backoff.Next())
	}
	return true
}

// Scripts runs the testscript files in testdata, with mco and mcod on the PATH
// and $ROOT naming the repository. Beside the commands in params they have:
//
//	lab [FLAGS...]      start `mcod lab --dir $WORK/lab FLAGS` until the script ends, and set $MCO_CONFIG
//	status N COMMAND... run a command as exec does, and require the exit status N
//	until COMMAND...    run a command again and again until it succeeds
//	validjson FILE      require that a file, or stdout, is one JSON document
func Scripts(t *testing.T, params testscript.Params) {
	bin, root := Bin(t), Root(t)
	if params.Dir == "" && params.Files == nil {
		params.Dir = "testdata"
	}
	setup := params.Setup
	params.Setup = func(env *testscript.Env) error {
		env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
		env.Setenv("ROOT", root)
		env.Setenv("HOME", env.WorkDir)
		if setup != nil {
			return setup(env)
		}
		return nil
	}
	commands := map[string]func(*testscript.TestScript, bool, []string){
		"lab":    func(ts *testscript.TestScript, _ bool, args []string) { scriptLab(ts, bin, args) },
		"status": scriptStatus, "until": scriptUntil, "validjson": scriptValidJSON,
	}
	for name, command := range params.Cmds {
		commands[name] = command
	}
	params.Cmds = commands
	testscript.Run(t, params)
}

// environ is this process's environment, without what would change how mco acts.
func environ(bin, home string) []string {
	env := []string{"PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH"), "HOME=" + home}
	for _, v := range os.Environ() {
		name, _, _ := strings.Cut(v, "=")
		if name != "PATH" && name != "HOME" && name != "XDG_CACHE_HOME" && name != "SSH_AUTH_SOCK" && !strings.HasPrefix(name, "MCO") {
			env = append(env, v)
		}
	}
	return env
}
