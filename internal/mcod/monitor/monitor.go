// Package monitor serves a daemon's metrics, in Prometheus's text format, and
// its health.
//
// It does without Prometheus's client library, which every idle node would pay
// for in memory although few are scraped.
package monitor

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/netutil"
)

// A Report is a daemon's state at one time. Its zero value is empty and healthy.
type Report struct {
	text     strings.Builder
	last     string // The name of the latest sample.
	problems []string
}

// A Label tells apart the samples of one metric.
type Label struct{ Name, Value string }

// Gauge adds a sample. Those of one metric must be added one after another.
func (r *Report) Gauge(name, help string, value float64, labels ...Label) {
	r.add("gauge", name, help, value, labels)
}

// Flag adds a gauge that is 1 or 0.
func (r *Report) Flag(name, help string, on bool) {
	value := 0.0
	if on {
		value = 1
	}
	r.Gauge(name, help, value)
}

// Counter is as Gauge, for a count that only grows.
func (r *Report) Counter(name, help string, value float64, labels ...Label) {
	r.add("counter", name, help, value, labels)
}

// Unhealthy fails the health check, for the given reason.
func (r *Report) Unhealthy(reason string) { r.problems = append(r.problems, reason) }

func (r *Report) add(kind, name, help string, value float64, labels []Label) {
	if name != r.last {
		r.last = name
		fmt.Fprintf(&r.text, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
	}
	if len(labels) > 0 {
		escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
		pairs := make([]string, len(labels))
		for i, label := range labels {
			pairs[i] = label.Name + `="` + escape.Replace(label.Value) + `"`
		}
		name += "{" + strings.Join(pairs, ",") + "}"
	}
	fmt.Fprintln(&r.text, name, strconv.FormatFloat(value, 'f', -1, 64))
}

// Anyone who can reach the port may connect, so these bound what they can hold.
const (
	maxConnections = 16
	maxHeader      = 8 << 10
	patience       = 10 * time.Second
)

// Listen serves /metrics and /healthz on address until the server is closed.
// fill is called for each request, perhaps concurrently. The server's Addr is
// where it listens.
func Listen(address string, fill func(*Report)) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, req *http.Request) {
		var r Report
		fill(&r)
		r.addProcess(req.Context())
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		_, _ = io.WriteString(w, r.text.String()) // A scraper that has left needs no answer.
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		var r Report
		if fill(&r); len(r.problems) > 0 {
			http.Error(w, strings.Join(r.problems, "\n"), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	server := &http.Server{
		Addr: listener.Addr().String(), Handler: mux,
		MaxHeaderBytes: maxHeader, ReadTimeout: patience, WriteTimeout: patience,
	}
	server.SetKeepAlivesEnabled(false)
	go server.Serve(netutil.LimitListener(listener, maxConnections)) //nolint:errcheck // It ends only on Close.
	return server, nil
}
