package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"example.org/muster/internal/wire/protocol"
)

// These limits bound a search's memory, whatever the size of the log.
const (
	// maxInputs is the most bytes of inputs that a record keeps, and maxText that of any other text.
	maxInputs = 4 << 10
	maxText   = 1 << 10
	// maxUnpaired is the most requests that wait for their results, and results for their requests.
	maxUnpaired = 4096
)

// longestAction is how far past the end of its period a search reads, to find results.
const longestAction = 31 * 24 * time.Hour

// A Record is a line of the log. A search returns each request's line with the outcome of its result.
type Record struct {
	Time time.Time `json:"timestamp"`
	Entry
	Millis float64 `json:"duration_ms,omitempty"`
	// Changing and Shortened are set by a search. Shortened means that inputs or texts were cut.
	Changing  bool `json:"changing,omitempty"`
	Shortened bool `json:"shortened,omitempty"`
}

// A Query says what to search a log for.
type Query struct {
	protocol.Search
	// Limit is the most records to return.
	Limit int
	// IsChanging reports whether an action can change things.
	IsChanging func(agent, action string) bool
	// IsRunning reports whether a request that has no result is still being carried out.
	IsRunning func(protocol.Kill) bool
}

// Found is the result of a search.
type Found struct {
	// Records holds the newest matches, newest first.
	Records []*Record `json:"entries"`
	// More is true if older requests match too.
	More bool `json:"more"`
	// Torn counts the lines that were skipped because they are damaged.
	Torn int `json:"torn_lines"`
}

// Search reads the log at a path, and its rotated files. If some cannot be read, it returns what
// the others hold, and an error too.
func Search(ctx context.Context, path string, q Query) (*Found, error) {
	files, unread := openFiles(ctx, path)
	defer func() {
		for _, f := range files {
			f.Close()
		}
	}()
	s := &search{Query: q, results: map[requestKey]*Record{}}
	readAll := true
	for _, f := range files {
		if q.Until != 0 && f.began.After(q.Until.Time().Add(longestAction)) {
			continue
		}
		if err := s.readFile(ctx, f); err != nil {
			unread = append(unread, err)
		}
		if len(s.Records) > q.Limit || !f.began.IsZero() && protocol.At(f.began) < q.Since {
			readAll = false
			break
		}
	}
	// The request of a result that is left over has been rotated away, or its line was torn.
	for _, r := range s.results {
		if readAll {
			s.addResultAlone(r)
		}
	}
	s.keepNewest()
	s.More = len(s.Records) > q.Limit
	s.Records = append([]*Record{}, s.Records[:min(len(s.Records), q.Limit)]...)
	return &s.Found, errors.Join(unread...)
}

// A requestKey is what a request's line and its result's have in common.
type requestKey struct {
	protocol.Kill
	dryRun bool
}

func (r *Record) key() requestKey {
	return requestKey{protocol.Kill{ID: r.RequestID, Caller: r.Caller, Agent: r.Agent, Action: r.Action}, r.DryRun}
}

// A search reads files from the newest to the oldest, and each of them from its start.
type search struct {
	Query
	Found
	// requests holds those of the present file that have no result yet. One that does not match is nil.
	requests map[requestKey]*Record
	// results holds those whose requests may be in an older file.
	results map[requestKey]*Record
}

func (s *search) readFile(ctx context.Context, f *logFile) error {
	s.requests = map[requestKey]*Record{}
	torn, err := f.read(ctx, func(r *Record) bool {
		if s.matchesNames(r) {
			s.take(r)
		}
		return true
	})
	s.Torn += torn
	for key := range s.requests {
		s.endRequest(key, s.results[key])
		delete(s.results, key)
	}
	return err
}

// matchesNames tests what a result's line repeats from its request's.
func (s *search) matchesNames(r *Record) bool {
	// The lines of searches, and of selecting nodes, appear only on request. Refusals always do.
	isSearch := r.Agent == protocol.AuditAgent && r.Action == protocol.AuditAction ||
		r.Agent == protocol.PingAgent && r.Action == "match"
	isRefused := r.Event == Refusal && r.Outcome != string(protocol.Skipped)
	if isSearch && !isRefused && len(s.Actions) == 0 {
		return false
	}
	r.Changing = !r.DryRun && s.IsChanging(r.Agent, r.Action)
	return s.MatchesCaller(r.Caller) && s.MatchesAction(r.Agent, r.Action) && (r.Changing || !s.Changing)
}

// matchesRequest tests what only a request's line has.
func (s *search) matchesRequest(r *Record) bool {
	return s.MatchesTime(protocol.At(r.Time)) &&
		(s.Text == "" || s.MatchesText(protocol.SearchableText(r.Data, r.CallReason)))
}

func (s *search) take(r *Record) {
	matches := r.Event != Result && s.matchesRequest(r)
	r.shorten()
	key := r.key()
	_, isOpen := s.requests[key]
	switch {
	case r.Event == Refusal && matches:
		s.add(r)
	case r.Event == Request && !isOpen:
		if len(s.requests) >= maxUnpaired {
			s.endOlderRequests()
		}
		s.requests[key] = nil
		if matches {
			s.requests[key] = r
		}
	case r.Event == Result && isOpen:
		s.endRequest(key, r)
	case r.Event == Result && len(s.results) < maxUnpaired:
		s.results[key] = r
	case r.Event == Result:
		s.addResultAlone(r)
	}
}

// endOlderRequests stops waiting for the results of half of the requests. A node runs far fewer at
// once, so those were lost in crashes.
func (s *search) endOlderRequests() {
	began := func(key requestKey) time.Time { return cmp.Or(s.requests[key], &Record{}).Time }
	keys := slices.SortedFunc(maps.Keys(s.requests), func(a, b requestKey) int { return began(a).Compare(began(b)) })
	for _, key := range keys[:len(keys)/2] {
		s.endRequest(key, nil)
	}
}

// endRequest gives a request its outcome. result is nil if the log has none.
func (s *search) endRequest(key requestKey, result *Record) {
	r := s.requests[key]
	delete(s.requests, key)
	switch {
	case r == nil:
		return
	case result != nil:
		r.Outcome, r.Status, r.Reason, r.Millis = result.Outcome, result.Status, result.Reason, result.Millis
		r.Shortened = r.Shortened || result.Shortened
	case s.IsRunning(key.Kill):
		r.Outcome = string(protocol.Running)
	default:
		r.Outcome, r.Reason = string(protocol.Silent), "the log has no result"
	}
	s.add(r)
}

func (s *search) addResultAlone(r *Record) {
	r.Time = r.Time.Add(-time.Duration(r.Millis) * time.Millisecond)
	if s.matchesRequest(r) {
		s.add(r)
	}
}

func (s *search) add(r *Record) {
	if !s.MatchesOutcome(protocol.Outcome(r.Outcome)) {
		return
	}
	s.Records = append(s.Records, r)
	if len(s.Records) > 2*s.Limit+1 {
		s.keepNewest()
	}
}

// keepNewest keeps one record more than the limit, which shows that there are more.
func (s *search) keepNewest() {
	slices.SortFunc(s.Records, func(a, b *Record) int {
		return cmp.Or(b.Time.Compare(a.Time), strings.Compare(a.RequestID, b.RequestID), cmp.Compare(a.Event, b.Event))
	})
	s.Records = slices.Delete(s.Records, min(len(s.Records), s.Limit+1), len(s.Records))
}

// shorten cuts a record's inputs and texts down to their limits. The shortest inputs are kept whole.
func (r *Record) shorten() {
	cut := func(text string, limit int) string {
		if len(text) <= limit {
			return text
		}
		r.Shortened = true
		return strings.ToValidUTF8(strings.Clone(text[:limit]), "") + "…"
	}
	for _, text := range []*string{&r.RequestID, &r.Caller, &r.Sender, &r.Agent, &r.Action, &r.Reason} {
		*text = cut(*text, maxText)
	}
	size := 0
	for name, value := range r.Data {
		size += len(name) + len(value)
	}
	if size <= maxInputs {
		return
	}
	room, kept := maxInputs, map[string]json.RawMessage{}
	bySize := func(a, b string) int { return cmp.Or(len(r.Data[a])-len(r.Data[b]), strings.Compare(a, b)) }
	for _, name := range slices.SortedFunc(maps.Keys(r.Data), bySize) {
		value := r.Data[name]
		if room < len(name) {
			break
		}
		if len(name)+len(value) > room {
			text := string(value)
			_ = json.Unmarshal(value, &text)                   // Any other value is cut as its JSON.
			value, _ = json.Marshal(cut(text, room-len(name))) // A string always encodes.
		}
		kept[name], room = value, room-len(name)-len(value)
	}
	r.Data, r.Shortened = kept, true
}
