package firewall

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"example.org/muster/agents"
)

const (
	tablePrefix = "muster-"
	// checkTime is how long the broker has to answer while a change is on trial.
	checkTime = 5 * time.Second
	// trialTime is the time after which the kernel ends a trial, if the daemon has not.
	trialTime = 15 * time.Second
)

// A ruleManager keeps one node's rules the same on disk and in the kernel. The firewall
// and iptables agents each have one for the same directory, and a lock file there keeps
// their changes apart.
type ruleManager struct {
	dir string
	// table has the node's identity in its name, so that the nodes of a lab do
	// not overwrite each other's rules, or those of their host's own node.
	table       string
	checkBroker func(context.Context) error
}

// openRuleManager returns the node's ruleManager, after it has loaded the stored rules
// into the kernel.
func openRuleManager(ctx context.Context, host agents.Host) (*ruleManager, error) {
	if err := checkPrivilege(); err != nil {
		return nil, err
	}
	m := &ruleManager{
		dir:         filepath.Join(filepath.Dir(host.StateDir), "firewall"),
		table:       fmt.Sprintf("%s%.200s", tablePrefix, host.Identity),
		checkBroker: host.CheckBroker,
	}
	if err := m.restore(ctx); err != nil {
		return nil, fmt.Errorf("restoring the stored rules: %w", err)
	}
	return m, nil
}

func (m *ruleManager) file() string { return filepath.Join(m.dir, "rules.json") }

func (m *ruleManager) lock(ctx context.Context) (*flock.Flock, error) {
	if err := os.MkdirAll(m.dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(m.dir, "lock"))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, fmt.Errorf("waiting for another change to the firewall: %w", err)
	}
	return lock, nil
}

func (m *ruleManager) restore(ctx context.Context) error {
	if table, _, err := load(m.file()); table == "" {
		return err
	}
	lock, err := m.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	table, rules, err := load(m.file())
	if table == "" {
		return err
	}
	if err := install(m.table, rules.sorted(), table); err != nil {
		return err
	}
	if table != m.table {
		if err := save(m.file(), m.table, rules); err != nil {
			return err
		}
	}
	return removeFileIfEmpty(m.file(), rules)
}

// current returns the stored rules, and whether the kernel holds exactly those.
// It may not: `nft flush ruleset` removes every table on the host.
func (m *ruleManager) current() (rules ruleset, inForce bool, err error) {
	_, rules, err = load(m.file())
	if err != nil {
		return nil, false, err
	}
	inForce, err = installed(m.table, rules.sorted())
	return rules, inForce, err
}

// change applies edit to the rules, on disk and in the kernel, or to neither.
// It reports whether that changed anything or, under noop, whether it would.
func (m *ruleManager) change(ctx context.Context, noop bool, edit func(ruleset)) (changed bool, err error) {
	if !noop {
		lock, err := m.lock(ctx)
		if err != nil {
			return false, err
		}
		defer lock.Close()
	}
	old, inForce, err := m.current()
	if err != nil {
		return false, err
	}
	next := maps.Clone(old)
	edit(next)
	switch {
	case len(next) > maxRules:
		return false, fmt.Errorf("that makes %d rules, and a node can hold %d; "+
			"use networks in place of single addresses", len(next), maxRules)
	case inForce && maps.Equal(old, next):
		return false, nil
	case noop:
		return true, nil
	}
	if !inForce || next.mayDropMore(old) {
		if err := m.tryRules(ctx, old, next); err != nil {
			return false, err
		}
	}
	// The file is written first, so that the daemon's next start finishes the change after
	// a crash.
	if err := save(m.file(), m.table, next); err != nil {
		return false, errors.Join(err, endTrial(m.table))
	}
	if err := install(m.table, next.sorted(), m.table); err != nil {
		return false, errors.Join(err, save(m.file(), m.table, old), endTrial(m.table))
	}
	return true, removeFileIfEmpty(m.file(), next)
}

// tryRules applies the next rules beside the old ones, and checks that the broker still
// answers. They are in a table that the kernel deactivates after trialTime, so a change
// that disconnects the node is undone even if the daemon dies or hangs. On success the
// trial table stays, and install replaces it.
func (m *ruleManager) tryRules(ctx context.Context, old, next ruleset) error {
	if m.checkBroker == nil {
		return errors.New("this daemon cannot check that a change leaves its broker reachable")
	}
	// If the file exists, the daemon's next start removes the table of an interrupted trial.
	if err := save(m.file(), m.table, old); err != nil {
		return err
	}
	start := time.Now()
	if err := beginTrial(m.table, next.sorted(), trialTime); err != nil {
		return errors.Join(err, endTrial(m.table))
	}
	ctx, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()
	err := m.checkBroker(ctx)
	if err == nil && time.Since(start) >= trialTime {
		err = errors.New("the check outlasted the trial")
	}
	if err == nil {
		return nil
	}
	err = fmt.Errorf("undone, because with the change in place the node could not reach its broker: %w", err)
	if endErr := endTrial(m.table); endErr != nil {
		return errors.Join(err, endErr)
	}
	return errors.Join(err, removeFileIfEmpty(m.file(), old))
}
