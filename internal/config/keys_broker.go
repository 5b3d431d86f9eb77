package config

import (
	"fmt"
	"net"
	"strconv"
)

func brokerKeys() []Key {
	return []Key{
		{Name: "broker.host", Roles: Broker, Default: "127.0.0.1",
			Doc: "The address to listen on; `0.0.0.0` is every one. Beyond loopback, TLS and authentication are required."},
		{Name: "broker.port", Kind: Port, Roles: Broker, Default: "4222", Doc: "The port for nodes and callers; 0 picks a free one."},
		{Name: "broker.max_connections", Kind: Int, Roles: Broker, Default: "200000",
			Doc: "The most connections to this broker. Each also takes one of the process's open files."},
		{Name: "broker.forget_after", Kind: Duration, Roles: Broker, Default: "30d",
			Doc: "How long a down node stays in the roster; 0 keeps it until `mco nodes forget`."},
		{Name: "broker.jobs.max_age", Kind: Duration, Roles: Broker, Default: "30d", Check: checkPositiveTime,
			Doc: "How long a job's record is kept."},
		{Name: "broker.jobs.max_size", Kind: Size, Roles: Broker, Default: "1G",
			Doc: "The size of all job records, past which the oldest go. A job that is running or queued stays."},
		{Name: "broker.attachments.max_size", Kind: Size, Roles: Broker, Default: "8G",
			Doc: "The size of all files that the broker holds for `mco file put`."},
		{Name: "broker.cluster.members", Kind: List, Roles: Broker, Check: checkMember,
			Doc: "Every broker of the cluster, this one included, as `HOST` or `HOST:PORT`: three or five. Each broker's certificate must name its host."},
		{Name: "broker.cluster.host", Roles: Broker, Default: "`broker.host`",
			Derive: func(c *Config) string { return c.String("broker.host") },
			Doc:    "The address to listen on for the other brokers."},
		{Name: "broker.cluster.port", Kind: Port, Roles: Broker, Default: "6222",
			Doc: "The port for the other brokers, and that of a member listed without one."},
	}
}

func checkMember(member string) error {
	host, port, err := net.SplitHostPort(member)
	if err != nil {
		return checkHost(member)
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return fmt.Errorf("%q is not a port", port)
	}
	return checkHost(host)
}
