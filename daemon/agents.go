package daemon

import (
	"example.org/muster/agents"
	"example.org/muster/agents/filemgr"
	"example.org/muster/agents/firewall"
	"example.org/muster/agents/nettest"
	"example.org/muster/agents/nrpe"
	packages "example.org/muster/agents/package"
	"example.org/muster/agents/process"
	"example.org/muster/agents/puppet"
	"example.org/muster/agents/service"
	"example.org/muster/agents/shell"
	"example.org/muster/agents/system"
	"example.org/muster/agents/task"
)

// StandardAgents returns the agents that every mcod has, beside the built-in
// rpcutil, data, audit and bundle.
func StandardAgents() []agents.Factory {
	return []agents.Factory{
		filemgr.Factory(),
		firewall.Factory(),
		firewall.IPTablesFactory(),
		nettest.Factory(),
		nrpe.Factory(),
		packages.Factory(),
		process.Factory(),
		puppet.Factory(),
		service.Factory(),
		shell.Factory(),
		system.Factory(),
		task.Factory(),
	}
}
