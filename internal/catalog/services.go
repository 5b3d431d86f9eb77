package catalog

import (
	"example.org/muster/agents"
	"example.org/muster/agents/firewall"
	"example.org/muster/agents/nettest"
	"example.org/muster/agents/nrpe"
	"example.org/muster/agents/puppet"
)

func services() []agents.Factory {
	return []agents.Factory{firewall.Factory(), firewall.IPTablesFactory(), nettest.Factory(), nrpe.Factory(), puppet.Factory()}
}
