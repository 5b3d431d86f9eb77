package catalog

import (
	"example.org/muster/agents"
	"example.org/muster/agents/filemgr"
	packages "example.org/muster/agents/package"
	"example.org/muster/agents/process"
	"example.org/muster/agents/service"
	"example.org/muster/agents/shell"
)

// system lists the agents that manage the host itself.
func system() []agents.Factory {
	return []agents.Factory{filemgr.Factory(), packages.Factory(), process.Factory(), service.Factory(), shell.Factory()}
}
