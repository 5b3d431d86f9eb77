package node

import (
	"example.org/muster/agents"
	"example.org/muster/internal/agent/builtin/auditagent"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
)

func (c *components) auditFactory() agents.Factory {
	n := auditagent.Node{IsChanging: c.isChanging, IsRunning: c.node.active.has}
	if config.Audit.Get(c.cfg) {
		n.LogFile = config.AuditLogFile.Get(c.cfg)
	}
	return auditagent.Factory(n)
}

// isChanging judges an action by the node's present schemas. One that they lack counts as changing.
func (c *components) isChanging(agent, action string) bool {
	a := c.agents.Load().active[agent]
	if a == nil {
		return agent != protocol.PingAgent
	}
	for _, declared := range a.schema.Actions {
		if declared.Name == action {
			return !declared.ReadOnly
		}
	}
	return true
}

// has reports whether a request was seen, and has no answer yet.
func (a *activeRequests) has(name protocol.Kill) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.byName[name] != nil
}
