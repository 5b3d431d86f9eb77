package agents

import (
	"context"
	"encoding/json"

	"github.com/rs/zerolog"
)

// A Factory makes an agent for one node.
type Factory struct {
	// Name is the agent's name, as in its schema.
	Name string
	// New makes the agent. If the agent cannot work on this host, New returns the reason as
	// an error and the agent stays inactive. New runs at each start of the node, so it
	// should be quick, and an idle agent should hold no goroutine or timer.
	New func(ctx context.Context, host Host) (Agent, error)
}

// Host is what a node tells an agent about itself.
type Host struct {
	Identity string
	// ConfigDir holds the node's configuration, plugin.d and policies.
	ConfigDir string
	// ModulesDir is the folder modules of the node's bundle or, if that has none, of ConfigDir. It
	// need not exist. A new bundle makes the agent anew, and the folder stays until the old one is closed.
	ModulesDir string
	// StateDir is the agent's own directory for files that must survive a restart. The
	// agent creates it when it needs it.
	StateDir string
	// Settings holds the configuration under "plugin.AGENT.", without that
	// prefix, with declared defaults filled in and declared paths made absolute.
	// The items of a declared list are joined by commas.
	Settings map[string]string
	Log      zerolog.Logger

	// Watch names a file or a folder that New is about to read, which need not exist. Within seconds of
	// a change to it, the node calls New again, also if that had failed. An agent that calls Watch is
	// replaced without being closed. Call it only from New. It is nil for an agent in libdir.
	Watch func(path string)

	// Facts returns the node's current facts as a JSON object.
	Facts func() json.RawMessage
	// Data looks up a key in the node's layered data. The result is nil if the
	// key is absent.
	Data func(key string) (json.RawMessage, error)
	// CheckBroker returns nil if the node's connection to its broker still
	// answers and a new one can be opened.
	CheckBroker func(ctx context.Context) error
}
