// Package external loads the agents that a site installs in libdir, and reloads them
// when their files change. It has one [Kind] of agent built in: a program with a JSON
// description that speaks Choria's external-agent protocol. Other kinds are passed to
// [NewScanner].
package external

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"example.org/muster/agents"
	"example.org/muster/internal/base/retry"
	"example.org/muster/internal/base/textfile"
)

const (
	// An agent that failed to load is retried after firstRetry, and then at doubling
	// intervals up to maxRetry. The host may only have been busy booting.
	firstRetry, maxRetry = 30 * time.Second, time.Hour
	parallelLoads        = 4
)

// A Kind is a way of writing agents. It is recognized by the extension of one of an
// agent's files.
type Kind struct {
	// Extension, such as ".rb", makes each file NAME.rb a candidate.
	Extension string
	// Load makes the agent, or says why it is inactive. It applies [CheckName],
	// bounds its own time, and may be called concurrently for different agents.
	// An agent that is an io.Closer is closed once it is replaced or removed.
	Load func(ctx context.Context, src Source) (agents.Agent, error)
}

// A Source is a file that may define an agent.
type Source struct {
	Name string
	Path string
	// Libdirs are all the configured directories, in the order written.
	Libdirs []string
	Host    agents.Host
	// Watch makes the scanner reload the agent when the file at path is changed, created or
	// removed. Call it before reading that file. Path is already watched.
	Watch func(path string)
}

// ErrNotAgent is what Load returns for a file that only has the extension of its
// kind. The next candidate of that name is tried.
var ErrNotAgent = errors.New("not an agent of this kind")

// ErrDeclined is wrapped by the error of an agent that chose not to activate.
// Unlike one that failed, it is not asked again until its files change.
var ErrDeclined = errors.New("it declined to activate on this node")

// A Scanner finds agents in library directories. It has no goroutine or timer.
type Scanner struct {
	libdirs []string
	host    func(name string) agents.Host
	kinds   []Kind

	mu      sync.Mutex
	entries map[string]*entry // Replaced whole, and only by Poll.
}

// NewScanner returns a scanner that has found nothing yet. Of two agents with
// one name, that in the later libdir wins.
func NewScanner(libdirs []string, host func(name string) agents.Host, more ...Kind) *Scanner {
	return &Scanner{
		libdirs: libdirs, host: host, kinds: append([]Kind{{Extension: ".json", Load: loadProgram}}, more...),
	}
}

type candidate struct {
	kind int
	path string
}

// An entry is the result of loading one name. If no candidate was an agent, it
// has neither an agent nor an error.
type entry struct {
	candidates []candidate
	watched    map[string]textfile.Stamp
	agent      agents.Agent
	err        error
	retryAt    time.Time
	backoff    *retry.Backoff // Nil unless the load is to be tried again.
}

func (e *entry) current(candidates []candidate) bool {
	if e == nil || !slices.Equal(e.candidates, candidates) || e.backoff != nil && !time.Now().Before(e.retryAt) {
		return false
	}
	for path, stamp := range e.watched {
		if !stamp.Same(textfile.Stat(path)) {
			return false
		}
	}
	return true
}

// Poll loads new and changed agents, drops removed ones, and reports whether the result
// of [Scanner.Agents] has changed. When nothing has changed, it only lists the
// directories and stats the agents' files. Calls must not overlap.
func (s *Scanner) Poll(ctx context.Context) (changed bool) {
	if len(s.libdirs) == 0 {
		return false
	}
	old, next := s.entries, map[string]*entry{}
	var loads errgroup.Group
	loads.SetLimit(parallelLoads)
	for name, candidates := range s.find() {
		if old[name].current(candidates) {
			next[name] = old[name]
			continue
		}
		e := &entry{candidates: candidates, watched: map[string]textfile.Stamp{}}
		next[name] = e
		host := s.host(name)
		loads.Go(func() error {
			s.load(ctx, name, host, e, old[name])
			return nil
		})
	}
	_ = loads.Wait() // Each entry holds its own error.

	_, wasInactive := s.Agents()
	s.mu.Lock()
	s.entries = next
	s.mu.Unlock()
	for name, e := range next {
		changed = changed || e.agent != nil && e != old[name]
	}
	for name, e := range old {
		if e.agent != nil && e != next[name] {
			changed = true
			if closer, ok := e.agent.(io.Closer); ok {
				closer.Close()
			}
		}
	}
	_, inactive := s.Agents()
	return changed || !maps.Equal(wasInactive, inactive)
}

// Agents returns the active agents in order of name, and for each inactive one
// the reason. It may be called at any time.
func (s *Scanner) Agents() (active []agents.Agent, inactive map[string]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	inactive = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(s.entries)) {
		switch e := s.entries[name]; {
		case e.agent != nil:
			active = append(active, e.agent)
		case e.err != nil:
			inactive[name] = e.err.Error()
		}
	}
	return active, inactive
}

// Failures returns the error of each inactive agent that is meant to work on this node.
func (s *Scanner) Failures() map[string]error {
	s.mu.Lock()
	defer s.mu.Unlock()
	failures := map[string]error{}
	for name, e := range s.entries {
		_, isForOthers := errors.AsType[otherSystemError](e.err)
		if e.err != nil && !isForOthers && !errors.Is(e.err, ErrDeclined) {
			failures[name] = e.err
		}
	}
	return failures
}

// find returns each name's candidates, the best first.
func (s *Scanner) find() map[string][]candidate {
	found := map[string][]candidate{}
	for _, libdir := range slices.Backward(s.libdirs) {
		for _, below := range []string{"mcollective/agent", "agent", "."} {
			dir := filepath.Join(libdir, below)
			files, _ := os.ReadDir(dir) // Most of these directories do not exist.
			for _, file := range files {
				if strings.HasPrefix(file.Name(), ".") {
					continue // Editors and deployment tools use hidden names for unfinished files.
				}
				for kind, k := range s.kinds {
					name, flat := strings.CutSuffix(file.Name(), k.Extension)
					path := filepath.Join(dir, file.Name())
					if !flat {
						path = filepath.Join(path, name+k.Extension)
					}
					if flat || !file.Type().IsRegular() && textfile.Stat(path).Exists() {
						found[name] = append(found[name], candidate{kind, path})
					}
				}
			}
		}
	}
	return found
}

func (s *Scanner) load(ctx context.Context, name string, host agents.Host, e, previous *entry) {
	watch := func(path string) { e.watched[path] = textfile.Stat(path) }
	for _, c := range e.candidates {
		watch(c.path)
		agent, err := s.kinds[c.kind].Load(ctx, Source{
			Name: name, Path: c.path, Libdirs: s.libdirs, Host: host, Watch: watch,
		})
		switch {
		case errors.Is(err, ErrNotAgent):
			continue
		case err == nil:
			e.agent = agent
		case errors.Is(err, ErrDeclined):
			e.err = err
		default:
			e.err, e.backoff = err, retry.NewBackoff(firstRetry, maxRetry)
			if previous != nil && previous.backoff != nil {
				e.backoff = previous.backoff
			}
			e.retryAt = time.Now().Add(e.backoff.Next())
		}
		return
	}
}
