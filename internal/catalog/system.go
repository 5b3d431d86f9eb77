package catalog

import (
	"example.org/muster/agents"
	"example.org/muster/agents/process"
	"example.org/muster/agents/shell"
)

// system lists the agents that manage the host itself.
func system() []agents.Factory {
	return []agents.Factory{process.Factory(), shell.Factory()}
}
