// Package puppet is the agent that controls a node's Puppet agent: it reads
// Puppet's state from its files, locks and unlocks it, starts runs and applies
// single resources.
package puppet

import (
	"context"
	"io"
	"sync"

	"github.com/rs/zerolog"

	"example.org/muster/agents"
	"example.org/muster/internal/config"
)

// Factory returns the factory of the puppet agent.
func Factory() agents.Factory {
	return agents.Factory{
		Name: "puppet", New: func(_ context.Context, host agents.Host) (agents.Agent, error) {
			cfg, err := config.ForAgent("puppet", host.Settings)
			if err != nil {
				return nil, err
			}
			inst, err := findInstallation(cfg)
			if err != nil {
				return nil, err
			}
			closing := make(chan struct{})
			m := &manager{
				puppet: inst, cfg: cfg, log: host.Log,
				closing: closing, stopDelaying: sync.OnceFunc(func() { close(closing) }),
			}
			actions := agents.New(Schema(), map[string]agents.Handler{
				"status":           agents.Typed(m.status),
				"enable":           agents.Typed(m.enable),
				"disable":          agents.Typed(m.disable),
				"runonce":          agents.Typed(m.runOnce),
				"last_run_summary": agents.Typed(m.lastRunSummary),
				"resource":         agents.Typed(m.resource),

				agents.ResumeOf("runonce"): agents.Typed(m.resumeRun),
			}, agents.DataFunction{
				Name:        "puppet",
				Description: "What Puppet is doing",
				Action:      "status",
				Fields: []string{
					"applying", "daemon_present", "disable_message", "enabled", "idling", "lastrun", "since_lastrun",
					"status",
				},
				Lookup: m.lookupStatus,
			}, agents.DataFunction{
				Name:        "resource",
				Description: "Whether a resource such as File[/etc/motd] is in the catalog, and the last run's figures",
				Action:      "last_run_summary",
				Fields: []string{
					"changed_resources", "config_retrieval_time", "config_version", "corrected_resources", "failed",
					"failed_resources",
					"lastrun", "managed", "out_of_sync_resources", "since_lastrun", "total_resources", "total_time",
				},
				Lookup: m.lookupResource,
			})
			return struct {
				agents.Agent
				agents.DataSource
				agents.Resumer
				io.Closer
			}{actions, actions.(agents.DataSource), actions.(agents.Resumer), m}, nil
		},
	}
}

type manager struct {
	puppet *installation
	cfg    *config.Config
	log    zerolog.Logger

	// delayedSignals wait for their splay, or until stopDelaying closes closing.
	delayedSignals sync.WaitGroup
	closing        <-chan struct{}
	stopDelaying   func()

	mu sync.Mutex
	// started is the latest run that this agent began, or nil. It covers the
	// time before Puppet takes its own lock, or before its daemon is signalled.
	started *run
}
