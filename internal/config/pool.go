package config

import (
	"net"
	"slices"
	"strconv"
	"strings"
)

// A Pool is a numbered list of servers. Its value is the prefix of its keys.
type Pool string

// NATSPool lists the brokers.
const NATSPool Pool = "plugin.nats.pool"

func (p Pool) size() Int { return Int(p + ".size") }

// Member returns the server with the given number, which starts at 1.
func (p Pool) Member(number int) Member { return Member(string(p) + "." + strconv.Itoa(number)) }

// anyMember stands for every member in a declaration.
func (p Pool) anyMember() Member { return Member(p + ".N") }

// Members returns the servers in order. If the pool has a size, those past it
// are left out. Each has a host.
func (p Pool) Members(c *Config) []Member {
	var numbers []int
	for _, name := range c.namesBelow(string(p)) {
		n, _ := strconv.Atoi(name)
		if isOrdinal(name) && (!c.IsSet(p.size()) || n <= p.size().Get(c)) {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	members := make([]Member, len(numbers))
	for i, n := range numbers {
		members[i] = p.Member(n)
	}
	return members
}

// A Member is the family of keys of one server in a pool. Its value is their prefix.
type Member string

func (m Member) Host() Text        { return Text(m + ".host") }
func (m Member) Port() Port        { return Port(m + ".port") }
func (m Member) User() Text        { return Text(m + ".user") }
func (m Member) Password() Text    { return Text(m + ".password") }
func (m Member) SSL() Bool         { return Bool(m + ".ssl") }
func (m Member) SSLCA() CommaPaths { return CommaPaths(m + ".ssl.ca") }
func (m Member) SSLCert() Path     { return Path(m + ".ssl.cert") }
func (m Member) SSLKey() Path      { return Path(m + ".ssl.key") }

// Address returns the server's host and port.
func (m Member) Address(c *Config) string { return address(c, m.Host(), m.Port()) }

func address(c *Config, host Text, port Port) string {
	return net.JoinHostPort(strings.Trim(host.Get(c), "[]"), c.Text(port))
}
