//go:build race

package fleettest_test

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"example.org/muster/internal/testkit/fleettest"
)

// TestMain lets the test binary act as a daemon that has a data race.
func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "racy-daemon" {
		racyDaemon()
		return
	}
	os.Exit(m.Run())
}

func racyDaemon() {
	var (
		count   int
		writers sync.WaitGroup
	)
	for range 2 {
		writers.Go(func() {
			time.Sleep(10 * time.Millisecond) // Both goroutines must be running before either ends.
			count++
		})
	}
	writers.Wait()
	fmt.Println("ready")
	time.Sleep(fleettest.Patience)
}

func TestTheProgramsAreBuiltWithTheRaceDetector(t *testing.T) {
	for _, program := range []string{"mco", "mcod"} {
		info, err := buildinfo.ReadFile(filepath.Join(fleettest.Bin(t), program))
		fleettest.Check(t, err)
		if !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
			t.Errorf("%s was built without -race", program)
		}
	}
}

// Each case runs in a second test process, which must fail.
func TestARaceInAKilledProcessFailsTheTest(t *testing.T) {
	self, err := os.Executable()
	fleettest.Check(t, err)
	cases := map[string]func(*testing.T){
		"process": func(t *testing.T) {
			daemon := fleettest.Start(t, exec.Command(self, "racy-daemon"))
			daemon.AwaitOutput("ready")
			daemon.Kill()
		},
		"script": func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "race.txtar")
			script := fmt.Sprintf("exec sh -c 'exec \"$0\" racy-daemon >out' '%s' &\nuntil grep ready out\n", self)
			fleettest.Check(t, os.WriteFile(file, []byte(script), 0o600))
			fleettest.Scripts(t, testscript.Params{Files: []string{file}})
		},
	}
	for name, startRacyDaemon := range cases {
		t.Run(name, func(t *testing.T) {
			if os.Getenv("MUSTER_TEST_RACY") != "" {
				startRacyDaemon(t)
				return
			}
			cmd := exec.Command(self, "-test.run", t.Name())
			cmd.Env = append(os.Environ(), "MUSTER_TEST_RACY=1")
			fleettest.Start(t, cmd).Wait().Expect(1, "reported a data race", "racyDaemon")
		})
	}
}
