// Package journal records which requests a node has seen, so that none runs twice,
// and keeps the results that no broker has stored yet.
//
// Each request that must be remembered across a restart has files in one
// directory, named by its key:
//
//	KEY.open    it was accepted; an [Entry]
//	KEY.state   its action can be resumed; a [Checkpoint]
//	KEY.result  it has ended, and the result is still to be delivered
//	KEY.done    what KEY.open is renamed to once nothing is left to deliver
//	horizon     the newest expiry among the requests whose files were removed
//
// The same directory records which calls of proposals the node has started:
//
//	KEY.spent      the [Entry] that spent a [ProposedCall], until the proposal has expired
//	spent-horizon  the newest expiry among the proposals whose files were removed
package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/wire/protocol"
)

const formatVersion = 1

const (
	extOpen       = ".open"
	extCheckpoint = ".state"
	extResult     = ".result"
	extDone       = ".done"
)

// retention is how long a request's id is kept after the request has expired. During
// that time a copy of the request is recognized as one.
const retention = 2 * time.Minute

// A Key identifies a request. It includes the caller, so that one caller cannot
// use up another's id.
type Key string

// KeyOf returns the key of a caller's request.
func KeyOf(caller, id string) Key {
	return Key(protocol.Sum([]byte(caller + "\x00" + id)).String()[:32])
}

// An Entry says what was accepted, and where its result goes.
type Entry struct {
	Version int             `json:"version"`
	Key     Key             `json:"-"`
	ID      string          `json:"id"`
	Caller  string          `json:"caller"`
	Agent   string          `json:"agent"`
	Action  string          `json:"action"`
	Via     string          `json:"via"`
	Issued  protocol.Millis `json:"issued"`
	Expires protocol.Millis `json:"expires"`
	// Run is the id of the playbook's run that the request is part of, if any.
	Run string `json:"run,omitempty"`
	// Route is nil where a result cannot be delivered late.
	Route *Route `json:"route,omitempty"`
	// Locks are those on which the node may have a hold for the request.
	Locks []protocol.LockRef `json:"locks,omitempty"`
	// Proposed is the call of a proposal that the request spends, if any.
	Proposed ProposedCall `json:"proposed,omitzero"`
}

// A Route holds what the node needs to address the reply to a call.
type Route struct {
	Inbox    string          `json:"inbox"`
	ID       string          `json:"id"`
	Answers  protocol.Digest `json:"answers"`
	Instance string          `json:"instance"`
}

// A Reply is how a request ended.
type Reply struct {
	Version int                   `json:"version"`
	Head    protocol.ResultHeader `json:"result"`
	// Seq is the number of the first frame after the live output.
	Seq uint32 `json:"seq"`
	// Data is stored byte for byte, so that a result that is sent again is split into
	// the same pieces as before.
	Data []byte `json:"data,omitempty"`
}

// A Journal records the requests that a node has seen. It is safe for concurrent use.
type Journal struct {
	dir string
	// dirSynced is true once the directory, which another part of the node may have made, is on disk.
	dirSynced atomic.Bool

	mu   sync.Mutex
	seen map[Key]record
	held map[Key]bool // The requests that are being served.
	// newestPruned is the newest expiry among the ids that were dropped. If the clock
	// is later set back, requests that expire by then are still refused.
	newestPruned     time.Time
	newestPrunedFile time.Time // The same for ids that had files. It survives a restart.

	spent        map[Key]spentRecord
	spentHorizon time.Time // Like newestPrunedFile, for spent.
}

// A record is what the journal keeps in memory about one request.
type record struct {
	expires time.Time
	// monotonicExpiry is the expiry by the monotonic clock. Without it, a wall clock
	// that jumps ahead would prune ids early, and put newestPruned in the future.
	monotonicExpiry time.Time
	ext             string // The extension of its file, or "" if it has none.
}

func newRecord(expires time.Time, ext string) record {
	now := time.Now()
	return record{expires, now.Add(expires.Sub(now)), ext}
}

// Open reads the directory, which need not exist. It also returns the entries that are
// still open. A request whose file cannot be read counts as seen for the duration
// keepDamaged.
func Open(dir string, keepDamaged time.Duration) (*Journal, []Entry, error) {
	j := &Journal{dir: dir, seen: map[Key]record{}, held: map[Key]bool{}, spent: map[Key]spentRecord{}}
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	j.newestPrunedFile, err = readHorizon(j.prunedPath())
	if err != nil {
		return nil, nil, err
	}
	j.spentHorizon, err = readHorizon(filepath.Join(dir, spentHorizonName))
	if err != nil {
		return nil, nil, err
	}
	var open []Entry
	for _, file := range files {
		ext := filepath.Ext(file.Name())
		key := Key(strings.TrimSuffix(file.Name(), ext))
		if strings.HasPrefix(file.Name(), ".") {
			os.Remove(filepath.Join(dir, file.Name())) // The daemon died while it was writing this file.
		}
		if protocol.ValidID(string(key)) && ext == extSpent {
			if err := j.loadSpent(key); err != nil {
				return nil, nil, err
			}
		}
		if !protocol.ValidID(string(key)) || ext != extOpen && ext != extDone {
			continue
		}
		entry := Entry{Key: key}
		data, err := os.ReadFile(j.path(key, ext))
		if err == nil {
			err = json.Unmarshal(data, &entry)
		}
		if entry.Version > formatVersion {
			return nil, nil, errNewerFormat(j.path(key, ext), entry.Version)
		}
		if err != nil {
			j.seen[key] = newRecord(time.Now().Add(keepDamaged), extDone)
			continue
		}
		j.seen[key] = newRecord(entry.Expires.Time(), ext)
		if ext == extOpen {
			open = append(open, entry)
		}
	}
	return j, open, nil
}

func (j *Journal) path(key Key, ext string) string { return filepath.Join(j.dir, string(key)+ext) }

// MarkSeen records a request in memory, and reports whether it is new.
func (j *Journal) MarkSeen(key Key, expires time.Time) (first bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if _, ok := j.seen[key]; ok {
		return false
	}
	j.seen[key] = newRecord(expires, "")
	return true
}

// Hold keeps a request's id from being pruned until two minutes after release is called.
// A copy of a request whose action outlasts its expiry is then still recognized.
func (j *Journal) Hold(key Key) (release func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if time.Now().After(j.seen[key].expires) {
		return func() {} // The request is about to be refused.
	}
	j.held[key] = true
	return func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		delete(j.held, key)
		s, until := j.seen[key], time.Now().Add(retention)
		if s.monotonicExpiry.Before(until) {
			s.monotonicExpiry = until
			j.seen[key] = s
		}
	}
}

// Has reports whether a request has been seen and not yet pruned.
func (j *Journal) Has(key Key) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	_, ok := j.seen[key]
	return ok
}

// Begin syncs an accepted request to disk, before its action runs.
func (j *Journal) Begin(e Entry) error { return j.write(e, extOpen, atomicfile.Write) }

// Block syncs to disk that a request was seen and must never run.
func (j *Journal) Block(key Key, expires protocol.Millis) error {
	return j.write(Entry{Key: key, Expires: expires}, extDone, atomicfile.Write)
}

// A fileWriter replaces a file, and syncs it to disk.
type fileWriter func(path string, data []byte, mode fs.FileMode) error

func (j *Journal) write(e Entry, ext string, writeFile fileWriter) error {
	if err := j.writeEntry(e, j.path(e.Key, ext), writeFile); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.seen[e.Key] = newRecord(e.Expires.Time(), ext)
	return nil
}

func (j *Journal) writeEntry(e Entry, path string, writeFile fileWriter) error {
	e.Version = formatVersion
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	if err := j.syncDir(); err != nil {
		return err
	}
	if err := writeFile(path, data, 0o600); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

// syncDir makes sure that the journal's directory exists on disk. If it cannot be created, the
// write that follows gives the reason.
func (j *Journal) syncDir() error {
	created := os.Mkdir(j.dir, 0o700) == nil
	if !created && j.dirSynced.Load() {
		return nil
	}
	err := atomicfile.SyncDir(filepath.Dir(j.dir))
	j.dirSynced.Store(err == nil)
	return err
}

// Finish stores the result of a request that was begun.
func (j *Journal) Finish(key Key, r Reply) error {
	r.Version = formatVersion
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return atomicfile.Write(j.path(key, extResult), data, 0o600)
}

// Result reads what Finish stored. If there is none, the request was
// interrupted and the error matches fs.ErrNotExist.
func (j *Journal) Result(key Key) (r Reply, err error) {
	err = j.read(key, extResult, &r)
	return r, err
}

func (j *Journal) read(key Key, ext string, into any) error {
	data, err := os.ReadFile(j.path(key, ext))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// Done drops a request's result, and keeps only that it was seen.
func (j *Journal) Done(key Key) error {
	if err := os.Rename(j.path(key, extOpen), j.path(key, extDone)); err != nil {
		return err
	}
	// These files may not exist, and Prune tries again.
	os.Remove(j.path(key, extResult))
	os.Remove(j.path(key, extCheckpoint))
	j.mu.Lock()
	defer j.mu.Unlock()
	s := j.seen[key]
	s.ext = extDone
	j.seen[key] = s
	return nil
}

func errNewerFormat(path string, version int) error {
	return fmt.Errorf("%s has format %d, from a later release; this one reads format %d", path, version, formatVersion)
}
