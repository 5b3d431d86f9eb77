package fleettest

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"example.org/muster/internal/mcod/lab"
)

// A Monitor is the port on which a daemon serves /metrics and /healthz.
type Monitor struct {
	t       testing.TB
	address string
}

// Monitor adds monitor.listen to the configuration of a daemon that has yet to start.
func (f *Fleet) Monitor(configFile string) Monitor {
	port, err := lab.FreePort()
	Check(f.t, err)
	m := Monitor{f.t, "127.0.0.1:" + port}
	f.Append(configFile, "monitor.listen = "+m.address)
	return m
}

// Get returns the status code and the body of a page, such as "200 ok\n", or the error.
func (m Monitor) Get(path string) string {
	response, err := (&http.Client{Timeout: Patience}).Get("http://" + m.address + path) //nolint:noctx // It has a timeout.
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}

// Await waits until what Get returns has a text.
func (m Monitor) Await(path, text string) {
	m.t.Helper()
	var got string
	has := func() bool {
		got = m.Get(path)
		return strings.Contains(got, text)
	}
	if !eventually(has) {
		m.t.Fatalf("timed out waiting until %s has %q; it is %.500q", path, text, got)
	}
}
