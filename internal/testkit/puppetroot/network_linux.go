package puppetroot

import (
	"fmt"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"example.org/muster/internal/testkit/fleettest"
)

// Listen listens on the Root's loopback, for a server that runs in the test's own process.
// The address is numeric, such as 127.0.0.1:8140.
func (r *Root) Listen(address string) net.Listener {
	r.t.Helper()
	var (
		listener net.Listener
		err      error
	)
	r.check(r.inNamespace("net", func() { listener, err = net.Listen("tcp", address) }))
	r.check(err)
	r.t.Cleanup(func() { listener.Close() })
	return listener
}

// AwaitListener waits until something listens at a numeric address on the Root's loopback.
func (r *Root) AwaitListener(address string) {
	r.t.Helper()
	fleettest.Eventually(r.t, "something listens on "+address, func() (listens bool) {
		r.check(r.inNamespace("net", func() {
			conn, err := net.Dial("tcp", address)
			listens = err == nil && conn.Close() == nil
		}))
		return listens
	})
}

// inNamespace calls f with this goroutine's thread in one of the Root's namespaces.
func (r *Root) inNamespace(kind string, f func()) error {
	inside, err := os.Open(r.proc("ns/" + kind))
	if err != nil {
		return err
	}
	defer inside.Close()
	// After a failure the thread stays locked, so that it ends with the goroutine.
	runtime.LockOSThread()
	outside, err := os.Open("/proc/thread-self/ns/" + kind)
	if err != nil {
		return err
	}
	defer outside.Close()
	if err := unix.Setns(int(inside.Fd()), 0); err != nil {
		return fmt.Errorf("entering the %s namespace: %w", kind, err)
	}
	f()
	if err := unix.Setns(int(outside.Fd()), 0); err != nil {
		return fmt.Errorf("leaving the %s namespace: %w", kind, err)
	}
	runtime.UnlockOSThread()
	return nil
}
