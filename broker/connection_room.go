package broker

import (
	"cmp"
	"math"

	"example.org/muster/internal/base/openfiles"
	"example.org/muster/internal/config"
)

// keptForCallers is how many of broker.max_connections no node may take.
const keptForCallers = 16

func configuredConnections(cfg *config.Config) int {
	return cmp.Or(config.BrokerMaxConnections.Get(cfg), math.MaxInt)
}

// maxConnections returns the limit on all connections. It leaves open files for the routes and the
// store, which stops if it cannot open one.
func maxConnections(cfg *config.Config) int {
	room, reserve := openfiles.Split()
	return min(configuredConnections(cfg), room+reserve/4)
}

// A nodeRoom is the number of clients from which on no node is admitted, so that callers still are.
type nodeRoom struct {
	connections int
	setBy       string
}

// newNodeRoom returns the room for nodes in a broker that has so many connections of its own.
func newNodeRoom(cfg *config.Config, own int) nodeRoom {
	free := configuredConnections(cfg) - own
	configured := free - min(keptForCallers, free/2)
	if room, _ := openfiles.Split(); room < configured {
		return nodeRoom{room, "the broker's limit on open files"}
	}
	return nodeRoom{configured, string(config.BrokerMaxConnections)}
}
