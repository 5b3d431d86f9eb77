// Package catalog lists the standard agents.
package catalog

import "example.org/muster/agents"

// Standard returns the agents that every mcod has, beside rpcutil and data.
func Standard() []agents.Factory { return append(system(), services()...) }
