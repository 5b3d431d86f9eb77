package fleettest_test

import (
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

// linkToEcho returns a link to a server that sends back what it gets, and a way to dial it.
func linkToEcho(t *testing.T) (*fleettest.Link, func() net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fleettest.Check(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	link := fleettest.NewLink(t)
	port := link.Forward(listener.Addr().String())
	return link, func() net.Conn {
		conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		fleettest.Check(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
}

func TestALinkDeliversWhatItHeldUnlessItIsCut(t *testing.T) {
	for _, cut := range []bool{false, true} {
		link, dial := linkToEcho(t)
		link.Stall(fleettest.Upstream)
		conn := dial()
		_, err := conn.Write([]byte("held"))
		fleettest.Check(t, err)
		fleettest.Eventually(t, "the bytes are held", func() bool { return link.Received(fleettest.Upstream) == 4 })
		if n := link.Delivered(fleettest.BothWays); n != 0 {
			t.Errorf("a stalled link delivered %d bytes", n)
		}
		if cut {
			link.Cut()
		}
		link.Restore()
		if _, err := io.ReadFull(conn, make([]byte, 4)); (err != nil) != cut {
			t.Errorf("with cut=%v, reading gave %v", cut, err)
		}
	}
}

func TestALinkIsNoFasterThanItsRateAndDelay(t *testing.T) {
	link, dial := linkToEcho(t)
	link.SetRate(500_000)
	link.SetDelay(50 * time.Millisecond)
	conn, data, start := dial(), make([]byte, 50_000), time.Now()
	_, err := conn.Write(data)
	fleettest.Check(t, err)
	_, err = io.ReadFull(conn, data)
	fleettest.Check(t, err)
	if took := time.Since(start); took < 200*time.Millisecond {
		t.Errorf("the echo took only %v", took)
	}
}
