package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/wire/protocol"
)

// A horizonFile holds the latest expiry of the requests whose files have gone.
type horizonFile struct {
	Version int             `json:"version"`
	Expires protocol.Millis `json:"expires"`
}

func (j *Journal) horizonPath() string { return filepath.Join(j.dir, "horizon") }

func (j *Journal) readHorizon() error {
	data, err := os.ReadFile(j.horizonPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var file horizonFile
	if json.Unmarshal(data, &file) != nil {
		file.Expires = protocol.At(time.Now()) // Only what has expired is ever pruned.
	} else if file.Version > formatVersion {
		return errLater(j.horizonPath(), file.Version)
	}
	j.stored = file.Expires.Time()
	return nil
}

func errLater(path string, version int) error {
	return fmt.Errorf("%s has format %d, from a later release; this one reads format %d", path, version, formatVersion)
}

// storeHorizon must succeed before the files of requests that expired by then go.
func (j *Journal) storeHorizon(expires time.Time) error {
	if j.ForgotOnDisk(expires) {
		return nil
	}
	data, _ := json.Marshal(horizonFile{formatVersion, protocol.At(expires)}) // Numbers always encode.
	if err := atomicfile.Write(j.horizonPath(), data, 0o600); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.stored = expires
	return nil
}

// ForgotOnDisk is [Journal.Forgot] for a request that may have come to an earlier
// start of the daemon.
func (j *Journal) ForgotOnDisk(expires time.Time) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return !expires.After(j.stored)
}
