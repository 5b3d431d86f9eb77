// Package daemon is mcod as a library, for a site that compiles agents of its
// own into it.
package daemon

import (
	"os"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/supervisor"
	"example.org/muster/internal/mcod"
	"example.org/muster/internal/resident"
)

// Options say how a daemon differs from the standard one.
type Options struct {
	// Agents are added to the standard agents.
	Agents []agents.Factory
}

// Main runs mcod with the process's arguments, and exits. Call it first in
// main: the daemon starts copies of its own executable to watch over jobs.
func Main(opts Options) {
	supervisor.Intercept()
	// By then a daemon has loaded its agents and, as a rule, connected.
	time.AfterFunc(time.Second, resident.Trim)
	os.Exit(mcod.Main(os.Args, append(StandardAgents(), opts.Agents...)))
}
