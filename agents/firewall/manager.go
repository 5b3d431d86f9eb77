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
	// checkTime is how long the broker has to answer with a change on trial.
	checkTime = 5 * time.Second
	// trialTime is when the kernel ends a trial that the daemon has not.
	trialTime = 15 * time.Second
)

// A wall is one node's rules, on disk and in the kernel. The firewall and
// iptables agents each have a wall on the same directory, and take turns
// through a lock file there.
type wall struct {
	dir string
	// table has the node's identity in its name, so that the nodes of a lab do
	// not overwrite each other's rules, or those of their host's own node.
	table       string
	checkBroker func(context.Context) error
}

// openWall returns the node's wall, with its stored rules in force.
func openWall(ctx context.Context, host agents.Host) (*wall, error) {
	if err := usable(); err != nil {
		return nil, err
	}
	w := &wall{
		dir:         filepath.Join(filepath.Dir(host.StateDir), "firewall"),
		table:       fmt.Sprintf("%s%.200s", tablePrefix, host.Identity),
		checkBroker: host.CheckBroker,
	}
	if err := w.restore(ctx); err != nil {
		return nil, fmt.Errorf("restoring the stored rules: %w", err)
	}
	return w, nil
}

func (w *wall) file() string { return filepath.Join(w.dir, "rules.json") }

func (w *wall) lock(ctx context.Context) (*flock.Flock, error) {
	if err := os.MkdirAll(w.dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(w.dir, "lock"))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, fmt.Errorf("waiting for another change to the firewall: %w", err)
	}
	return lock, nil
}

func (w *wall) restore(ctx context.Context) error {
	if table, _, err := load(w.file()); table == "" {
		return err
	}
	lock, err := w.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	table, rules, err := load(w.file())
	if table == "" {
		return err
	}
	if err := install(w.table, rules.sorted(), table); err != nil {
		return err
	}
	if table != w.table {
		if err := save(w.file(), w.table, rules); err != nil {
			return err
		}
	}
	return forgetIfEmpty(w.file(), rules)
}

// current returns the stored rules, and whether the kernel holds exactly those.
// It may not: `nft flush ruleset` removes every table on the host.
func (w *wall) current() (rules ruleset, inForce bool, err error) {
	if _, rules, err = load(w.file()); err != nil {
		return nil, false, err
	}
	inForce, err = installed(w.table, rules.sorted())
	return rules, inForce, err
}

// change applies edit to the rules, on disk and in the kernel, or to neither.
// It reports whether that changed anything or, under noop, whether it would.
func (w *wall) change(ctx context.Context, noop bool, edit func(ruleset)) (changed bool, err error) {
	if !noop {
		lock, err := w.lock(ctx)
		if err != nil {
			return false, err
		}
		defer lock.Close()
	}
	old, inForce, err := w.current()
	if err != nil {
		return false, err
	}
	next := maps.Clone(old)
	edit(next)
	switch {
	case len(next) > maxRules:
		return false, fmt.Errorf("that makes %d rules, and a node can hold %d; use networks in place of single addresses", len(next), maxRules)
	case inForce && maps.Equal(old, next):
		return false, nil
	case noop:
		return true, nil
	}
	if !inForce || next.mayDropMore(old) {
		if err := w.try(ctx, old, next); err != nil {
			return false, err
		}
	}
	// The file comes first: if the daemon dies here, its next start finishes the change.
	if err := save(w.file(), w.table, next); err != nil {
		return false, errors.Join(err, endTrial(w.table))
	}
	if err := install(w.table, next.sorted(), w.table); err != nil {
		return false, errors.Join(err, save(w.file(), w.table, old), endTrial(w.table))
	}
	return true, forgetIfEmpty(w.file(), next)
}

// try puts the next rules in force beside the old, in a table that the kernel
// itself disarms after trialTime, and checks that the broker still answers. So
// a change that cuts the node off is undone even if the daemon dies or hangs.
// On success the trial is left running, for install to replace.
func (w *wall) try(ctx context.Context, old, next ruleset) error {
	if w.checkBroker == nil {
		return errors.New("this daemon cannot check that a change leaves its broker reachable")
	}
	// With a file there, the next start clears away a trial that was cut short.
	if err := save(w.file(), w.table, old); err != nil {
		return err
	}
	start := time.Now()
	if err := beginTrial(w.table, next.sorted(), trialTime); err != nil {
		return errors.Join(err, endTrial(w.table))
	}
	ctx, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()
	err := w.checkBroker(ctx)
	if err == nil && time.Since(start) >= trialTime {
		err = errors.New("the check outlasted the trial")
	}
	if err == nil {
		return nil
	}
	err = fmt.Errorf("undone, because with the change in place the node could not reach its broker: %w", err)
	if endErr := endTrial(w.table); endErr != nil {
		return errors.Join(err, endErr)
	}
	return errors.Join(err, forgetIfEmpty(w.file(), old))
}
