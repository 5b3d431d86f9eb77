package broker

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/config"
)

// Restored describes the result of Restore.
type Restored struct {
	Entries int
	// PreviousDir is where the previous state was moved. It is empty if there was
	// none.
	PreviousDir string
}

// Restore checks a backup, and copies it to where a stopped broker reads it on its
// next start. It refuses to replace existing state unless force is set, in which
// case it moves that state aside.
func Restore(cfg *config.Config, path string, force bool) (done Restored, err error) {
	if done.Entries, err = store.CheckBackup(path); err != nil {
		return done, fmt.Errorf("%s: %w", path, err)
	}
	backup, err := os.Open(path)
	if err != nil {
		return done, err
	}
	defer backup.Close()
	err = asStateOwner(cfg, func() (err error) {
		done.PreviousDir, err = placeBackup(cfg, backup, force)
		return err
	})
	return done, err
}

// placeBackup copies a backup to the state directory, and returns where it moved the
// previous state.
func placeBackup(cfg *config.Config, backup io.Reader, force bool) (previousDir string, err error) {
	state, err := lockState(cfg)
	if errors.Is(err, errRunning) {
		return previousDir, errors.New("the broker is running: stop it first")
	} else if err != nil {
		return previousDir, err
	}
	defer func() { err = errors.Join(err, state.release()) }()

	previous := []string{singleDir, clusterDir, migrationFile, restoreFile, namesFile}
	previous = slices.DeleteFunc(previous, func(name string) bool { return !state.has(name) })
	if len(previous) > 0 && !force {
		return "", fmt.Errorf("%s already has state; --force sets it aside", state.dir)
	}
	err = replaceFile(state.path(restoreFile), func(w io.Writer) (err error) {
		// The copy comes first, so that the state stays in place if the disk has no room.
		if _, err := io.Copy(w, backup); err != nil || len(previous) == 0 {
			return err
		}
		previousDir, err = state.setAside(previous)
		return err
	})
	return previousDir, err
}

// setAside moves files of the state to a new directory, which it returns.
func (s *stateDir) setAside(names []string) (string, error) {
	dir, err := os.MkdirTemp(s.dir, "replaced-"+time.Now().UTC().Format("20060102-150405")+"-")
	if err != nil {
		return "", err
	}
	for _, name := range names {
		if err := os.Rename(s.path(name), filepath.Join(dir, name)); err != nil {
			return dir, err
		}
	}
	return dir, nil
}
