package agenttest

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// RunInNetworkNamespace calls m.Run in a new network namespace that has only a
// loopback, so that the tests cannot touch the host's firewall or network. It
// starts the test binary again, and needs root and iproute2.
func RunInNetworkNamespace(m *testing.M) (code int) {
	const outer = "MUSTER_TEST_OUTER_NETNS"
	here, err := os.Readlink("/proc/self/ns/net")
	switch was := os.Getenv(outer); {
	case err != nil:
	case was != "" && was != here:
		err = exec.Command("ip", "link", "set", "lo", "up").Run()
		if err == nil {
			return m.Run()
		}
	default:
		again := exec.Command("/proc/self/exe", os.Args[1:]...)
		again.Env = append(os.Environ(), outer+"="+here)
		again.Stdout, again.Stderr = os.Stdout, os.Stderr
		again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		err = again.Run()
		if again.ProcessState != nil {
			return again.ProcessState.ExitCode()
		}
	}
	fmt.Println("making a network namespace, which needs root and iproute2:", err)
	return 1
}
