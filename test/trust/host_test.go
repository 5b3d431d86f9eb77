// Package trust_test runs enrolment, revocation and the providers as separate
// processes, against a real broker.
package trust_test

import (
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

// A host runs programs in a directory of its own, which is also their home.
type host struct {
	t        *testing.T
	dir, bin string
}

func newHost(t *testing.T) *host { return &host{t, t.TempDir(), fleettest.Bin(t)} }

func (h *host) path(name string) string { return filepath.Join(h.dir, name) }

func (h *host) launch(program string, args ...string) *fleettest.Process {
	if program == "mco" || program == "mcod" {
		program = filepath.Join(h.bin, program)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = h.dir, []string{
		"HOME=" + h.dir,
		"PATH=" + h.bin + string(os.PathListSeparator) + os.Getenv("PATH"),
	}
	return fleettest.Start(h.t, cmd)
}

func (h *host) run(program string, args ...string) fleettest.Result {
	return h.launch(program, args...).Wait()
}

func (h *host) start(args ...string) *fleettest.Process { return h.launch("mcod", args...) }

// freePort picks one below the ephemeral range, where no connection will take it
// while a broker restarts.
func freePort(t *testing.T) string {
	for range 100 {
		port := strconv.Itoa(10000 + rand.N(20000))
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil && listener.Close() == nil {
			return port
		}
	}
	t.Fatal("no free port")
	return ""
}
