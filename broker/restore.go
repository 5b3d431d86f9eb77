package broker

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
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
	state, err := lockState(cfg)
	if errors.Is(err, errRunning) {
		return done, errors.New("the broker is running: stop it first")
	} else if err != nil {
		return done, err
	}
	defer func() { err = errors.Join(err, state.release()) }()

	for _, name := range []string{singleDir, clusterDir, migrationFile, restoreFile, namesFile} {
		if !state.has(name) {
			continue
		}
		if !force {
			return done, fmt.Errorf("%s already has state; --force sets it aside", state.dir)
		}
		if done.PreviousDir == "" {
			done.PreviousDir, err = os.MkdirTemp(state.dir, "replaced-"+time.Now().UTC().Format("20060102-150405")+"-")
			if err != nil {
				return done, err
			}
		}
		if err := os.Rename(state.path(name), filepath.Join(done.PreviousDir, name)); err != nil {
			return done, err
		}
	}
	return done, replaceFile(state.path(restoreFile), func(w io.Writer) error {
		_, err := io.Copy(w, backup)
		return err
	})
}
