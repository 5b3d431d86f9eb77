// Customd is mcod with one more agent, motd, compiled in. To build your own daemon,
// copy this main function and list your agents in it.
package main

import (
	"example.org/muster/agents"
	"example.org/muster/daemon"
)

func main() {
	daemon.Main(daemon.Options{Agents: []agents.Factory{{Name: "motd", New: newMotd}}})
}
