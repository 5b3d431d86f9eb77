package journal

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/wire/protocol"
)

// A prunedFile is the content of the file named "horizon": the newest expiry among the
// requests whose files have been removed.
type prunedFile struct {
	Version int             `json:"version"`
	Expires protocol.Millis `json:"expires"`
}

func (j *Journal) prunedPath() string { return filepath.Join(j.dir, "horizon") }

// readHorizon returns the zero time if there is no file.
func readHorizon(path string) (time.Time, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return time.Time{}, nil
	} else if err != nil {
		return time.Time{}, err
	}
	var file prunedFile
	if json.Unmarshal(data, &file) != nil {
		// The file is damaged. Only what has expired is pruned, so the present time
		// is a safe bound.
		file.Expires = protocol.At(time.Now())
	} else if file.Version > formatVersion {
		return time.Time{}, errNewerFormat(path, file.Version)
	}
	return file.Expires.Time(), nil
}

func writeHorizon(path string, expires time.Time) error {
	data, _ := json.Marshal(prunedFile{formatVersion, protocol.At(expires)}) // Numbers always encode.
	return atomicfile.Write(path, data, 0o600)
}

// storeNewestPruned must succeed before the files of requests that expire by then are
// removed.
func (j *Journal) storeNewestPruned(expires time.Time) error {
	if j.MayHavePrunedFile(expires) {
		return nil
	}
	if err := writeHorizon(j.prunedPath(), expires); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.newestPrunedFile = expires
	return nil
}

// MayHavePrunedFile is like [Journal.MayHavePruned], for a request that an earlier run
// of the daemon may have received.
func (j *Journal) MayHavePrunedFile(expires time.Time) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return !expires.After(j.newestPrunedFile)
}

// MayHavePruned reports whether a request with this expiry may have been seen and then
// dropped by [Journal.Prune].
func (j *Journal) MayHavePruned(expires time.Time) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return !expires.After(j.newestPruned)
}

// Prune drops the ids of requests that expired at least two minutes before now. It
// keeps those that are held, or whose results are still undelivered. It also drops expired proposals.
func (j *Journal) Prune(now time.Time) {
	j.pruneSpent(now)
	var (
		files  []Key
		latest time.Time
	)
	j.mu.Lock()
	for key, s := range j.seen {
		if s.ext == extOpen || j.held[key] || now.Sub(s.expires) < retention || now.Before(s.monotonicExpiry) {
			continue
		}
		delete(j.seen, key)
		if s.expires.After(j.newestPruned) {
			j.newestPruned = s.expires
		}
		if s.ext == extDone {
			files = append(files, key)
			if s.expires.After(latest) {
				latest = s.expires
			}
		}
	}
	j.mu.Unlock()
	if len(files) == 0 || j.storeNewestPruned(latest) != nil {
		return // The next start finds the files again.
	}
	for _, key := range files {
		for _, ext := range []string{extCheckpoint, extResult, extOpen, extDone} {
			os.Remove(j.path(key, ext))
		}
	}
}
