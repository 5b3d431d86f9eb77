// Customd is mcod with one more agent, motd, compiled in. A site's own daemon
// needs no more than this file's main function and its agents.
package main

import (
	"example.org/muster/agents"
	"example.org/muster/daemon"
)

func main() {
	daemon.Main(daemon.Options{Agents: []agents.Factory{{Name: "motd", New: newMotd}}})
}
