package history

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.org/muster/internal/wire/protocol"
)

const (
	// pageTime and pageSize bound the work and the bytes of one page.
	pageTime = time.Second
	pageSize = 2 << 20
	// mostPollBlocks is how many blocks of polls a page reads for further polls, once it has left one out.
	mostPollBlocks = 4
)

// A position is a place in the order of entries. A cursor is the position before which a page starts.
type position struct {
	started protocol.Millis
	id      string
}

func (e *Entry) position() position { return position{e.Started, e.ID} }

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.started, other.started), strings.Compare(p.id, other.id))
}

func (p position) String() string { return fmt.Sprintf("%d-%s", p.started, p.id) }

func parseCursor(text string) (position, error) {
	if text == "" {
		return position{started: math.MaxInt64}, nil
	}
	digits, id, found := strings.Cut(text, "-")
	started, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || !found || id != "" && !protocol.ValidID(id) {
		return position{}, errors.New("the cursor is not one that a listing gave")
	}
	return position{protocol.Millis(started), id}, nil
}

// A search fills one page.
type search struct {
	*matcher
	view  *View
	query protocol.HistoryQuery
	fresh []*Entry

	page    protocol.HistoryPage
	size    int
	cursor  position // Of the last entry that was dealt with.
	waiting []*Entry // Matches that a block still to be read may come before.

	pollLines, pollBlocks int // How many more polls the page may show, and blocks of them it may read.
	shownPolls            []uint32
}

// Search returns a page of one owner's entries, or of everyone's if that is empty. Entries in fresh,
// which Classify has prepared, count in place of the stored ones.
func (v *View) Search(
	ctx context.Context, q protocol.HistoryQuery, owner string, fresh []*Entry,
) (protocol.HistoryPage, error) {
	start, err := parseCursor(q.Cursor)
	if err := cmp.Or(err, q.Search.Validate()); err != nil {
		return protocol.HistoryPage{}, err
	}
	if q.Limit <= 0 || q.Limit > protocol.MaxHistoryPage {
		q.Limit = protocol.MaxHistoryPage
	}
	s := &search{
		matcher: newMatcher(q.Search, owner), view: v, query: q, fresh: fresh, cursor: start, pollBlocks: mostPollBlocks,
	}
	if q.Cursor == "" {
		s.pollLines = max(q.Limit/4, 1)
	}
	superseded := make(map[string]bool, len(fresh))
	s.collect(fresh, superseded)
	for _, e := range fresh {
		superseded[e.ID] = true
	}
	deadline := time.Now().Add(pageTime)
	for _, summary := range v.summaries {
		if summary.first > start.started || !s.admits(summary) {
			continue
		}
		rest := position{started: summary.last + 1} // No entry of this block or a later one is this new.
		if s.emit(rest) {
			return s.page, nil
		}
		if s.skipsPolls(summary) {
			continue
		}
		if rest.compare(start) < 0 && time.Now().After(deadline) {
			s.page.Next = rest.String()
			return s.page, nil
		}
		b, err := v.read(ctx, summary)
		if err != nil {
			return s.page, err
		}
		s.collect(b.Entries, superseded)
	}
	s.emit(position{started: math.MinInt64})
	return s.page, nil
}

// collect adds the entries that match to those that wait.
func (s *search) collect(entries []*Entry, superseded map[string]bool) {
	for _, e := range entries {
		kept := e.Open || !s.view.history.expired(e.class(), e.latest())
		if kept && !superseded[e.ID] && e.position().compare(s.cursor) < 0 && s.matches(e) {
			s.waiting = append(s.waiting, e)
		}
	}
	slices.SortFunc(s.waiting, oldestFirst)
}

// emit moves the waiting entries from a position on to the page, and reports whether that is full.
func (s *search) emit(from position) (full bool) {
	for n := len(s.waiting); n > 0 && s.waiting[n-1].position().compare(from) >= 0; n-- {
		e := s.waiting[n-1]
		s.waiting = s.waiting[:n-1]
		if e.position() == s.cursor {
			continue // It is in two blocks.
		}
		isPoll := e.Poll || s.query.FoldPolls && s.view.beginsPoll(e, s.fresh)
		if s.query.FoldPolls && isPoll && !s.wantsPoll(e.Series) {
			s.page.Folded = true
			continue
		}
		if len(s.page.Items) == s.query.Limit || s.size >= pageSize {
			s.page.Next = s.cursor.String()
			return true
		}
		if isPoll {
			s.pollLines, s.shownPolls = s.pollLines-1, append(s.shownPolls, e.Series)
		}
		s.add(e)
	}
	return false
}

func (s *search) add(e *Entry) {
	item := s.item(e)
	item.Request = bytes.Clone(item.Request) // Otherwise the page would keep the whole block in memory.
	s.size += len(item.Request)
	for _, step := range item.Steps {
		s.size += len(step.Request)
	}
	s.page.Items, s.cursor = append(s.page.Items, item), e.position()
}

func (s *search) wantsPoll(series uint32) bool {
	return s.pollLines > 0 && !slices.Contains(s.shownPolls, series)
}

// skipsPolls reports whether a block has only polls that the page leaves out.
func (s *search) skipsPolls(summary *summary) bool {
	if !s.query.FoldPolls || !summary.Class.isPoll() {
		return false
	}
	if !slices.ContainsFunc(summary.series, s.wantsPoll) || s.pollBlocks == 0 {
		s.page.Folded = true
		return true
	}
	if s.page.Folded {
		s.pollBlocks--
	}
	return false
}
