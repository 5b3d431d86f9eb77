// Package journal is a node's memory of requests: which it has seen, so that
// none runs twice, and which results no broker has stored yet.
//
// Each request that must be remembered across a restart has files in one
// directory, named by its key:
//
//	KEY.open    it was accepted; an [Entry]
//	KEY.result  it has ended, and the result is still to be delivered
//	KEY.done    what KEY.open is renamed to once nothing is left to deliver
//	horizon     the latest expiry of those whose files have been removed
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
	"time"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/wire/protocol"
)

const formatVersion = 1

const (
	extOpen   = ".open"
	extResult = ".result"
	extDone   = ".done"
)

// linger is how long a request is remembered after it has expired. Until then
// a copy of it gets no answer at all.
const linger = 2 * time.Minute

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
	// Route is nil where a result cannot be delivered late.
	Route *Route `json:"route,omitempty"`
}

// A Route is what it takes to answer a call.
type Route struct {
	Inbox    string          `json:"inbox"`
	ID       string          `json:"id"`
	Answers  protocol.Digest `json:"answers"`
	Instance string          `json:"instance"`
}

// A Result is how a request ended.
type Result struct {
	Version int             `json:"version"`
	Head    protocol.Result `json:"result"`
	// Seq is the number of the first frame after the live output.
	Seq uint32 `json:"seq"`
	// Data is kept byte for byte, so that the pieces of a repeated result fit
	// those of the first.
	Data []byte `json:"data,omitempty"`
}

// A Journal is safe for concurrent use.
type Journal struct {
	dir string

	mu   sync.Mutex
	seen map[Key]sighting
	// horizon is the latest expiry that has been forgotten. It keeps a clock
	// that is set back from making a forgotten request fresh again.
	horizon time.Time
	stored  time.Time // As in the horizon file.
}

type sighting struct {
	expires time.Time
	// due is expires by the monotonic clock. It keeps a clock that jumps ahead from
	// pruning early, and so from putting the horizon in the future.
	due   time.Time
	state string // The extension of its file, or "" if it has none.
}

func sighted(expires time.Time, state string) sighting {
	now := time.Now()
	return sighting{expires, now.Add(expires.Sub(now)), state}
}

// Open reads the directory, which need not exist. It also returns the entries
// that are still open. A file that cannot be read still stands for a request
// that was seen, for as long as keepDamaged.
func Open(dir string, keepDamaged time.Duration) (*Journal, []Entry, error) {
	j := &Journal{dir: dir, seen: map[Key]sighting{}}
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	if err := j.readHorizon(); err != nil {
		return nil, nil, err
	}
	var open []Entry
	for _, file := range files {
		ext := filepath.Ext(file.Name())
		key := Key(strings.TrimSuffix(file.Name(), ext))
		if strings.HasPrefix(file.Name(), ".") {
			os.Remove(filepath.Join(dir, file.Name())) // Half written when the daemon died.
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
			return nil, nil, errLater(j.path(key, ext), entry.Version)
		}
		if err != nil {
			j.seen[key] = sighted(time.Now().Add(keepDamaged), extDone)
			continue
		}
		j.seen[key] = sighted(entry.Expires.Time(), ext)
		if ext == extOpen {
			open = append(open, entry)
		}
	}
	return j, open, nil
}

func (j *Journal) path(key Key, ext string) string { return filepath.Join(j.dir, string(key)+ext) }

// See notes a request in memory, and reports whether this is its first sighting.
func (j *Journal) See(key Key, expires time.Time) (first bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if _, ok := j.seen[key]; ok {
		return false
	}
	j.seen[key] = sighted(expires, "")
	return true
}

// Has reports whether a request has been seen, and is still remembered.
func (j *Journal) Has(key Key) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	_, ok := j.seen[key]
	return ok
}

// Forgot reports whether a request with this expiry may have been seen and
// forgotten.
func (j *Journal) Forgot(expires time.Time) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return !expires.After(j.horizon)
}

// Begin syncs a request that has been seen to disk.
func (j *Journal) Begin(e Entry) error { return j.write(e, extOpen) }

// Bar syncs to disk that a request was seen, and that nothing is to come of it.
func (j *Journal) Bar(key Key, expires protocol.Millis) error {
	return j.write(Entry{Key: key, Expires: expires}, extDone)
}

func (j *Journal) write(e Entry, ext string) error {
	e.Version = formatVersion
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	if err := os.Mkdir(j.dir, 0o700); err == nil {
		if err := atomicfile.SyncDir(filepath.Dir(j.dir)); err != nil {
			return err
		}
	}
	if err := atomicfile.Write(j.path(e.Key, ext), data, 0o600); err != nil {
		return fmt.Errorf("writing %s: %w", j.path(e.Key, ext), err)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.seen[e.Key] = sighted(e.Expires.Time(), ext)
	return nil
}

// Finish stores the result of a request that was begun.
func (j *Journal) Finish(key Key, r Result) error {
	r.Version = formatVersion
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return atomicfile.Write(j.path(key, extResult), data, 0o600)
}

// Result reads what Finish stored. If there is none, the request was
// interrupted and the error matches fs.ErrNotExist.
func (j *Journal) Result(key Key) (r Result, err error) {
	data, err := os.ReadFile(j.path(key, extResult))
	if err != nil {
		return r, err
	}
	return r, json.Unmarshal(data, &r)
}

// Done drops a request's result, and keeps only that it was seen.
func (j *Journal) Done(key Key) error {
	if err := os.Rename(j.path(key, extOpen), j.path(key, extDone)); err != nil {
		return err
	}
	os.Remove(j.path(key, extResult)) // There may be none; Prune tries again.
	j.mu.Lock()
	defer j.mu.Unlock()
	s := j.seen[key]
	s.state = extDone
	j.seen[key] = s
	return nil
}

// Prune forgets the requests that expired a while before now.
func (j *Journal) Prune(now time.Time) {
	var (
		files  []Key
		latest time.Time
	)
	j.mu.Lock()
	for key, s := range j.seen {
		if s.state == extOpen || now.Sub(s.expires) < linger || now.Before(s.due) {
			continue
		}
		delete(j.seen, key)
		if s.expires.After(j.horizon) {
			j.horizon = s.expires
		}
		if s.state == extDone {
			if files = append(files, key); s.expires.After(latest) {
				latest = s.expires
			}
		}
	}
	j.mu.Unlock()
	if len(files) == 0 || j.storeHorizon(latest) != nil {
		return // The next start finds the files again.
	}
	for _, key := range files {
		for _, ext := range []string{extResult, extOpen, extDone} {
			os.Remove(j.path(key, ext))
		}
	}
}
