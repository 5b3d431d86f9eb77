package fleettest

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/internal/mcod/lab"
)

// A Cluster holds the configurations of three brokers that replace a fleet's single broker.
type Cluster struct {
	// Ports are the ports on which the brokers accept nodes and clients.
	Ports  [3]string
	routes [3]string
	fleet  *Fleet
}

// Cluster writes three brokers' configurations. The brokers are independent until Join is called.
func (f *Fleet) Cluster() *Cluster {
	var ports []string
	for len(ports) < 6 {
		port, err := lab.FreePort()
		Check(f.t, err)
		if !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
	}
	c := &Cluster{Ports: [3]string(ports), routes: [3]string(ports[3:]), fleet: f}
	for i, port := range c.Ports {
		f.Append(c.Config(i), Read(f.t, f.BrokerConfig()), fmt.Sprintf("identity = b%d.lab\nstatedir = state%[1]d\nbroker.port = %s", i, port))
	}
	return c
}

// Config returns the path of a broker's file.
func (c *Cluster) Config(i int) string {
	return filepath.Join(c.fleet.Dir, fmt.Sprintf("broker%d.cfg", i))
}

// Join makes the brokers members of one cluster.
func (c *Cluster) Join() {
	for i, port := range c.routes {
		c.fleet.Append(c.Config(i), "broker.cluster.port = "+port, membersSetting(c.routes))
	}
}

// Pool lists the three brokers in a node's or a user's configuration. It starts with broker
// first, and goes on in steps of 1 or 2.
func (c *Cluster) Pool(configFile string, first, step int) {
	for i := range c.Ports {
		c.fleet.Append(configFile,
			fmt.Sprintf("plugin.nats.pool.%d.host = 127.0.0.1", i+1),
			fmt.Sprintf("plugin.nats.pool.%d.port = %s", i+1, c.Ports[(first+i*step)%len(c.Ports)]))
	}
}

// LinkRoutes makes brokers 0 and 1 reach each other through a new link. Call it after Join.
// Let them connect before broker 2 starts, which would tell each the other's own address.
func (c *Cluster) LinkRoutes() *Link {
	l := NewLink(c.fleet.t)
	for i := range 2 {
		routes := c.routes
		routes[1-i] = fmt.Sprint(l.Forward("127.0.0.1:" + routes[1-i]))
		c.fleet.Append(c.Config(i), membersSetting(routes))
	}
	return l
}

func membersSetting(routes [3]string) string {
	return "broker.cluster.members = 127.0.0.1:" + strings.Join(routes[:], ", 127.0.0.1:")
}

// Launch starts a broker, and does not wait for it.
func (c *Cluster) Launch(i int) *Process {
	return Start(c.fleet.t, c.fleet.Command("mcod", "broker", "--config", c.Config(i)))
}
