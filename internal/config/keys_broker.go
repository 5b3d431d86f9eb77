package config

import (
	"fmt"
	"net"
	"strconv"
)

// The keys that programs read. Their declarations below describe them.
const (
	BrokerHost               Text     = "broker.host"
	BrokerPort               Port     = "broker.port"
	BrokerMaxConnections     Int      = "broker.max_connections"
	BrokerForgetAfter        Duration = "broker.forget_after"
	BrokerEventsMaxAge       Duration = "broker.events.max_age"
	BrokerJobsMaxAge         Duration = "broker.jobs.max_age"
	BrokerJobsMaxSize        Size     = "broker.jobs.max_size"
	BrokerAttachmentsMaxSize Size     = "broker.attachments.max_size"
	BrokerProposalsMaxAge    Duration = "broker.proposals.max_age"
	BrokerProposalsMaxSize   Size     = "broker.proposals.max_size"
	BrokerProposalsHook      Command  = "broker.proposals.hook"
	BrokerClusterMembers     List     = "broker.cluster.members"
	BrokerClusterHost        Text     = "broker.cluster.host"
	BrokerClusterPort        Port     = "broker.cluster.port"
)

// The keys that limit the history, and the number of records.
const (
	BrokerJobsMaxCount          Int      = "broker.jobs.max_count"
	BrokerHistoryMaxAge         Duration = "broker.history.max_age"
	BrokerHistoryReadOnlyMaxAge Duration = "broker.history.read_only_max_age"
	BrokerHistoryMaxSize        Size     = "broker.history.max_size"
)

func brokerKeys() []declaration {
	return []declaration{
		{
			Key: BrokerHost, Restart: always, Roles: Broker, Default: "127.0.0.1",
			Doc: "The address to listen on; `0.0.0.0` is every one. " +
				"Beyond loopback, TLS and authentication are required.",
		},
		{
			Key:     BrokerPort,
			Restart: always,
			Roles:   Broker,
			Default: "4222",
			Doc:     "The port for nodes and callers; 0 picks a free one.",
		},
		{Key: BrokerMaxConnections, Restart: always, Roles: Broker, Default: "200000",
			Doc: "The most connections to this broker; 0 sets no limit. It " +
				"[keeps some from nodes](deployment.md#sizing), and the limit on open files can lower it."},
		{Key: BrokerForgetAfter, Restart: always, Roles: Broker, Default: "30d",
			Doc: "How long a down node stays in the roster; 0 keeps it until `mco nodes forget`."},
		{Key: BrokerEventsMaxAge, Restart: always, Roles: Broker, Default: "7d", Check: checkPositiveTime,
			Doc: "How long the events of `mco watch` are kept, within 32 MiB."},
		{Key: BrokerJobsMaxAge, Restart: always, Roles: Broker, Default: "30d", Check: checkPositiveTime,
			Doc: "How long a job's record, with its outputs, is kept."},
		{Key: BrokerJobsMaxSize, Restart: always, Roles: Broker, Default: "1G",
			Doc: "The size of all job records, past which some go. A job that is running or queued stays."},
		{Key: BrokerJobsMaxCount, Restart: always, Roles: Broker, Default: "10000",
			Doc: "The number of job records, past which some go. Each takes a few KB of the broker's memory."},
		{Key: BrokerHistoryMaxAge, Restart: always, Roles: Broker, Default: "365d", Check: checkPositiveTime,
			Doc: "How long the history keeps a changing call: who made it, its inputs and each node's outcome."},
		{Key: BrokerHistoryReadOnlyMaxAge, Restart: always, Roles: Broker, Default: "30d", Check: checkPositiveTime,
			Doc: "How long the history keeps a read-only call."},
		{Key: BrokerHistoryMaxSize, Restart: always, Roles: Broker, Default: "1G",
			Doc: "The size of the history, past which read-only calls go, then polls, then the oldest changing calls."},
		{Key: BrokerAttachmentsMaxSize, Restart: always, Roles: Broker, Default: "8G",
			Doc: "The size of all files that the broker holds for `mco file put`."},
		{Key: BrokerProposalsMaxAge, Restart: always, Roles: Broker, Default: "400d", Check: checkPositiveTime,
			Doc: "How long a proposal and its decisions stay readable after it has expired."},
		{Key: BrokerProposalsMaxSize, Restart: always, Roles: Broker, Default: "1G",
			Doc: "The size of all proposals, past which the oldest expired ones go. One that has yet to expire stays."},
		{Key: BrokerProposalsHook, Restart: always, Roles: Broker,
			Doc: "A command that is run, without a shell, for each new or decided [proposal](approvals.md#telling-the-team)."},
		{
			Key: BrokerClusterMembers, Restart: always, Roles: Broker, Check: checkMember,
			Doc: "Every broker of the cluster, this one included, as `HOST` or `HOST:PORT`: three or five. " +
				"Each broker's certificate must name its host.",
		},
		{Key: BrokerClusterHost, When: isSet(BrokerClusterMembers), Restart: always, Roles: Broker, Default: "`broker.host`",
			Derive: func(c *Config) string { return BrokerHost.Get(c) },
			Doc:    "The address to listen on for the other brokers."},
		{Key: BrokerClusterPort, When: isSet(BrokerClusterMembers), Restart: always, Roles: Broker, Default: "6222",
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
