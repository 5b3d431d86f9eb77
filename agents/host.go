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
	// New makes the agent. If it cannot work on this host, the error says why
	// and the agent stays inactive. New runs at each start of the node, so it
	// is quick, and an idle agent holds no goroutine or timer.
	New func(ctx context.Context, host Host) (Agent, error)
}

// Host is what a node tells an agent about itself.
type Host struct {
	Identity string
	// ConfigDir holds the node's configuration, plugin.d and policies.
	ConfigDir string
	// StateDir is the agent's own directory for what must outlive the daemon.
	// It does not exist until the agent makes it.
	StateDir string
	// Settings holds the configuration under "plugin.AGENT.", without that
	// prefix, with declared defaults filled in and declared paths made absolute.
	// The items of a declared list are joined by commas.
	Settings map[string]string
	Log      zerolog.Logger

	// Facts returns the node's current facts as a JSON object.
	Facts func() json.RawMessage
	// Data looks up a key in the node's layered data. The result is nil if the
	// key is absent.
	Data func(key string) (json.RawMessage, error)
	// CheckBroker returns nil if the node's connection to its broker still
	// answers and a new one can be opened.
	CheckBroker func(ctx context.Context) error
}

// A DataSource is an agent that offers functions to filters and policies.
type DataSource interface {
	DataFunctions() []DataFunction
}

// A DataFunction answers terms such as service('nginx').status.
type DataFunction struct {
	Name        string
	Description string
	// Action is the action of the same agent that a caller's policy must allow
	// before a filter may use the function. It is empty only for a function
	// that tells nothing more than the roster does.
	Action string
	// Fields lists the keys of the result. It is nil if they depend on the
	// argument.
	Fields []string
	// Lookup returns a JSON object. It changes nothing, and its argument is
	// unchecked text from a caller.
	Lookup func(ctx context.Context, argument string) (json.RawMessage, error)
}
