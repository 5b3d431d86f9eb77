package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/base/dirowner"
	"example.org/muster/internal/config"
)

// The files in statedir/broker.
const (
	lockFile       = "lock"
	localLoginFile = "running.json"
	namesFile      = "names.json"
	// copyingFile is empty. It exists from when a cluster member starts with no store
	// until it has a whole copy.
	copyingFile = "copying"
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

// asStateOwner runs work as the user whose broker uses the state directory, so that a
// command run by root leaves nothing there that the broker cannot use. If the directory
// does not exist, it is made for the owner of the broker's key.
func asStateOwner(cfg *config.Config, work func() error) error {
	dir := config.StateDir.Get(cfg)
	owner := dirowner.Of(brokerDir(cfg), dir, config.BrokerTLSKey.Get(cfg))
	if _, err := os.Stat(dir); owner != nil && errors.Is(err, fs.ErrNotExist) {
		parent, name := filepath.Split(filepath.Clean(dir))
		err := errors.Join(os.MkdirAll(parent, 0o755), os.Mkdir(dir, 0o700), owner.Give(parent, name))
		if err != nil {
			return err
		}
	}
	return owner.Do(work)
}

// checkStateOwner refuses to run as root on the state of another user's broker, which
// could not read the files afterwards.
func checkStateOwner(cfg *config.Config) error {
	if owner := dirowner.Of(brokerDir(cfg)); owner != nil {
		return fmt.Errorf("%s belongs to user %d, who could not read what root wrote there; "+
			"run the broker as that user, or give the directory to root", brokerDir(cfg), owner.UID)
	}
	return nil
}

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

// hasClusterStore reports whether a cluster member has begun a copy of the store. Its
// directory alone proves nothing: it may have been emptied, or be a new disk's mount point.
func (s *stateDir) hasClusterStore() bool {
	return s.has(filepath.Join(clusterDir, server.JetStreamStoreDir))
}

func (s *stateDir) storeDir(clustered bool) string {
	if clustered {
		return s.path(clusterDir)
	}
	return s.path(singleDir)
}

// prepare marks a cluster member that has no store yet. If it was a standalone
// broker, prepare turns the old store into a backup, which the cluster then reads.
func (s *stateDir) prepare(ctx context.Context, clustered bool, log zerolog.Logger) error {
	switch {
	case !clustered && s.has(clusterDir):
		return fmt.Errorf("%s holds a cluster's state, but broker.cluster.members is not set; "+
			"to run alone, take a backup from the running cluster and restore it here with --force", s.dir)
	case !clustered:
		return nil
	}
	if !s.hasClusterStore() {
		if err := atomicfile.Write(s.path(copyingFile), nil, 0o600); err != nil {
			return err
		}
	}
	if !s.has(singleDir) {
		return nil
	}
	log.Info().Msg("carrying this broker's state over to the cluster")
	err := replaceFile(s.path(migrationFile), func(w io.Writer) error {
		_, err := s.backupStopped(ctx, w, log)
		return err
	})
	if err != nil {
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

// finishCopying records that this member has a whole copy of the store.
func (s *stateDir) finishCopying() error {
	return errors.Join(os.RemoveAll(s.path(copyingFile)), atomicfile.SyncDir(s.dir))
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
