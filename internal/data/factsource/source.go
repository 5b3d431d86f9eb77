// Package factsource keeps a node's facts and classes current. Facts come from
// the host, a command and files, in that order of precedence from the lowest. A
// source that breaks keeps its last good content, and is reported.
package factsource

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/facts"
	"example.org/muster/internal/config"
)

// A Snapshot holds the node's facts and classes at one time. It must not be modified.
type Snapshot struct {
	Facts   facts.Set
	Classes []string // Sorted, with no repeats.
	// Problems has a readable message for each broken source.
	Problems []string
	// Incomplete is true if some source has not loaded since the node started. A policy's
	// conditions cannot be trusted then, because a rule that denies on a missing fact would
	// not match.
	Incomplete bool
}

// A Source follows one node's facts and classes. It holds no goroutine or timer,
// except while its command runs.
type Source struct {
	log     zerolog.Logger
	current atomic.Pointer[Snapshot]

	identity   string
	useBuiltin bool
	builtin    facts.Set
	command    *command // Nil if there is none.
	files      []*file[facts.Set]
	classes    *file[[]string]

	cacheTime time.Duration
	refreshed time.Time
}

// Open reads the files and starts the command if it is due. ctx bounds the life
// of the command's runs.
func Open(ctx context.Context, cfg *config.Config, log zerolog.Logger) *Source {
	return Reopen(ctx, cfg, log, nil)
}

// Reopen is Open, but does not parse a file of facts whose text earlier has parsed. earlier may be
// nil, and may be in use.
func Reopen(ctx context.Context, cfg *config.Config, log zerolog.Logger, earlier *Source) *Source {
	s := &Source{
		log:        log,
		identity:   config.Identity.Get(cfg),
		useBuiltin: config.FactsBuiltin.Get(cfg),
		command:    newCommand(ctx, cfg),
		classes:    classesFile(config.ClassesFile.Get(cfg)),
		cacheTime:  config.FactCacheTime.Get(cfg),
	}
	for _, path := range config.FactFiles.Get(cfg) {
		f := factsFile(path, !cfg.IsSet(config.FactFiles))
		f.parsed.Store(earlier.lastParsed(path))
		s.files = append(s.files, f)
	}
	s.current.Store(&Snapshot{})
	s.Poll(ctx)
	return s
}

func (s *Source) lastParsed(path string) *parsedText[facts.Set] {
	if s == nil {
		return nil
	}
	for _, f := range s.files {
		if f.path == path {
			return f.parsed.Load()
		}
	}
	return nil
}

// Current returns the latest snapshot. It may be called concurrently with Poll.
func (s *Source) Current() *Snapshot { return s.current.Load() }

// Poll looks for changes, and reports whether Current has a new result. It may
// wait about a second for a file that is being written. Calls must not overlap.
func (s *Source) Poll(ctx context.Context) (changed bool) {
	refresh := s.refreshed.IsZero() || time.Since(s.refreshed) >= s.cacheTime
	if refresh {
		s.refreshed = time.Now()
		if s.useBuiltin {
			s.builtin = hostFacts(ctx, s.identity)
		}
	}
	touched := s.classes.poll(ctx, refresh) || refresh
	for _, f := range s.files {
		touched = f.poll(ctx, refresh) || touched
	}
	if s.command != nil {
		touched = s.command.poll() || touched
	}
	return touched && s.publish()
}

func (s *Source) publish() (changed bool) {
	next := &Snapshot{Classes: s.classes.content}
	note := func(h health) {
		if h.problem != "" {
			next.Problems = append(next.Problems, h.problem)
		}
		next.Incomplete = next.Incomplete || !h.loaded
	}
	sets := []facts.Set{s.builtin}
	if s.command != nil {
		sets = append(sets, s.command.facts)
		note(s.command.health)
	}
	for _, f := range s.files {
		sets = append(sets, f.content)
		note(f.health)
	}
	note(s.classes.health)
	next.Facts = facts.Merge(sets...)

	last := s.Current()
	if next.Facts == last.Facts && slices.Equal(next.Classes, last.Classes) &&
		slices.Equal(next.Problems, last.Problems) && next.Incomplete == last.Incomplete {
		return false
	}
	for _, problem := range next.Problems {
		if !slices.Contains(last.Problems, problem) {
			s.log.Warn().Str("problem", problem).Msg("a source of facts or classes is broken")
		}
	}
	if len(next.Problems) == 0 && len(last.Problems) > 0 {
		s.log.Info().Msg("all sources of facts and classes work again")
	}
	s.current.Store(next)
	return true
}

// health is the state of one source.
type health struct {
	loaded  bool   // loaded is true once the source has had good content.
	problem string // problem says what is wrong with the source, or is "".
}

func (h *health) fail(what string, err error) {
	h.problem = what + ": " + err.Error()
	if h.loaded {
		h.problem += "; its last good content stays in use"
	}
}
