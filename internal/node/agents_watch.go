package node

import (
	"context"

	"example.org/muster/agents"
	"example.org/muster/internal/base/textfile"
)

// A madeAgent is what a factory returned, with the state of the files that it asked the node to watch.
type madeAgent struct {
	factory agents.Factory
	agent   agents.Agent
	err     error
	stamps  map[string]textfile.Stamp
}

func (c *components) makeAgent(ctx context.Context, f agents.Factory) madeAgent {
	made := madeAgent{factory: f, stamps: map[string]textfile.Stamp{}}
	host := c.host(f.Name)
	host.Watch = func(path string) {
		if _, isWatched := made.stamps[path]; !isWatched {
			made.stamps[path] = textfile.Stat(path)
		}
	}
	made.agent, made.err = f.New(ctx, host)
	if made.err != nil {
		c.node.log.Info().Str("agent", f.Name).Err(made.err).Msg("agent is inactive")
	}
	return made
}

func (m madeAgent) addTo(set *agentSet) error {
	if m.err != nil {
		set.inactive[m.factory.Name] = m.err.Error()
		return nil
	}
	return set.add(m.agent)
}

func (m madeAgent) isOutdated() bool {
	for path, stamp := range m.stamps {
		if !stamp.Same(textfile.Stat(path)) {
			return true
		}
	}
	return false
}

// remakeChangedAgents makes anew each agent whose files have changed, and reports whether there was one.
func (c *components) remakeChangedAgents(ctx context.Context) (remade bool) {
	for i, made := range c.watched {
		if made.isOutdated() {
			c.watched[i], remade = c.makeAgent(ctx, made.factory), true
		}
	}
	return remade
}
