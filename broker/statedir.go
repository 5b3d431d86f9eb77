package broker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
	"github.com/rs/zerolog"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/config"
)

// The files in statedir/broker.
const (
	lockFile       = "lock"
	localLoginFile = "running.json"
	namesFile      = "names.json"
	// A standalone broker and a cluster member use separate directories, because
	// nats-server deletes every stream that its cluster did not create.
	singleDir  = "single"
	clusterDir = "cluster"
	// retiredDir holds the standalone store after it was migrated to a cluster.
	retiredDir = "single.retired"
	// These backups are waiting to be read into the store.
	restoreFile   = "restore.backup"
	migrationFile = "single.backup"
)

var errRunning = errors.New("another broker is running on this state directory")

// A stateDir is a broker's state directory, locked so that no other broker uses it.
type stateDir struct {
	dir  string
	lock *flock.Flock
}

func brokerDir(cfg *config.Config) string { return filepath.Join(config.StateDir.Get(cfg), "broker") }

func lockState(cfg *config.Config) (*stateDir, error) {
	s := &stateDir{dir: brokerDir(cfg)}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, fmt.Errorf("the broker needs a directory that it can write; set statedir: %w", err)
	}
	s.lock = flock.New(s.path(lockFile))
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("locking the broker's state: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("%s: %w", s.dir, errRunning)
	}
	return s, nil
}

func (s *stateDir) path(name string) string { return filepath.Join(s.dir, name) }

func (s *stateDir) has(name string) bool {
	_, err := os.Stat(s.path(name))
	return !errors.Is(err, fs.ErrNotExist)
}

func (s *stateDir) storeDir(clustered bool) string {
	if clustered {
		return s.path(clusterDir)
	}
	return s.path(singleDir)
}

// prepare migrates a standalone broker that has become a cluster member. It turns
// the old store into a backup, which the cluster then reads.
func (s *stateDir) prepare(ctx context.Context, clustered bool, log zerolog.Logger) error {
	switch {
	case !clustered && s.has(clusterDir):
		return fmt.Errorf("%s holds a cluster's state, but broker.cluster.members is not set; "+
			"to run alone, take a backup from the running cluster and restore it here with --force", s.dir)
	case !clustered || !s.has(singleDir):
		return nil
	}
	log.Info().Msg("carrying this broker's state over to the cluster")
	if _, err := s.backupStopped(ctx, s.path(migrationFile), log); err != nil {
		return fmt.Errorf("reading the state from before the cluster: %w", err)
	}
	if err := os.RemoveAll(s.path(retiredDir)); err != nil {
		return err
	}
	if err := os.Rename(s.path(singleDir), s.path(retiredDir)); err != nil {
		return err
	}
	return atomicfile.SyncDir(s.dir)
}

func (s *stateDir) pendingBackups() []string {
	names := slices.DeleteFunc([]string{migrationFile, restoreFile}, func(name string) bool { return !s.has(name) })
	for i, name := range names {
		names[i] = s.path(name)
	}
	return names
}

func (s *stateDir) removePendingBackups() error {
	for _, path := range s.pendingBackups() {
		if err := errors.Join(os.Remove(path), atomicfile.SyncDir(s.dir)); err != nil {
			return err
		}
	}
	return nil
}

func (s *stateDir) release() error {
	return errors.Join(os.RemoveAll(s.path(localLoginFile)), s.lock.Unlock())
}
