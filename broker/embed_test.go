package broker_test

import (
	"bufio"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/broker"
)

func TestStartAndClose(t *testing.T) {
	file := filepath.Join(t.TempDir(), "broker.cfg")
	if err := os.WriteFile(file, []byte("identity = b.test\nstatedir = state\nbroker.port = 0\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for range 2 { // Closing frees the state directory.
		b, err := broker.Start(t.Context(), broker.Options{ConfigFile: file})
		if err != nil {
			t.Fatal(err)
		}
		conn, err := net.Dial("tcp", b.Address())
		if err != nil {
			t.Fatal(err)
		}
		greeting, _ := bufio.NewReader(conn).ReadString('\n')
		conn.Close()
		if !strings.Contains(greeting, `"server_name":"muster-b.test"`) {
			t.Errorf("got %s", greeting)
		}
		if err := b.Close(); err != nil {
			t.Error(err)
		}
		<-b.Done()
	}
}
