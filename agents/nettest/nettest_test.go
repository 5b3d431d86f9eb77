package nettest

import (
	"net"
	"os"
	"testing"

	"example.org/muster/internal/testkit/agenttest"
)

func TestConnect(t *testing.T) {
	agent := agenttest.Start(t, Factory(), nil)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	address := listener.Addr().String()
	_, port, _ := net.SplitHostPort(address)

	agent.Call("connect", "fqdn=127.0.0.1", "port="+port).OK("connect=true", "connect_status=Connected")
	agent.Data("nettest", address).OK("connect=true").Only("connect", "connect_status", "connect_time")
	agent.Call("connect", "fqdn=127.0.0.1", "port="+port, "timeout=1e-9").
		Fails("connection timeout", "connect_status=Connection Timeout")
	// The resolver refuses this name without asking anyone.
	agent.Data("nettest", "a..b:1").Only("connect", "connect_status")
	agent.Call("connect", "fqdn=a..b", "port=1").Fails("a..b:1", "connect_status=Name Not Resolved")

	for _, bad := range [][]string{
		{"port=0"}, {"port=65536"}, {"port=-1"}, {"port=1", "timeout=0"}, {"port=1", "timeout=61"},
		{"port=1", "fqdn=-f"}, {"port=1", "fqdn=a\nb"},
	} {
		agent.Call("connect", append([]string{"fqdn=127.0.0.1"}, bad...)...).Invalid("")
	}
	for _, bad := range []string{"", "127.0.0.1", ":22", "127.0.0.1:ssh"} {
		agent.Data("nettest", bad).Fails("HOST:PORT")
	}
}

func TestClassify(t *testing.T) {
	for want, cause := range map[string]error{
		"Connection Refused": errRefused,
		"Unreachable":        errNetworkUnreachable,
		"Connection Failed":  os.ErrPermission,
	} {
		if got, _ := classify(&net.OpError{Op: "dial", Err: os.NewSyscallError("connect", cause)}); got != want {
			t.Errorf("%v is called %q, want %q", cause, got, want)
		}
	}
}
