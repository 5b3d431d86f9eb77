package history

import (
	"context"
	"fmt"
	"math"
	"time"

	"example.org/muster/internal/wire/protocol"
)

// Count counts one owner's entries by period, or everyone's if that is empty. fresh is as for [View.Search].
func (v *View) Count(
	ctx context.Context, q protocol.ActivityQuery, owner string, fresh []*Entry,
) (protocol.Activity, error) {
	const longest = math.MaxInt64 / (2 * protocol.MaxActivityPeriods) // The end then cannot overflow.
	if q.Periods < 1 || q.Periods > protocol.MaxActivityPeriods || q.Step < 1 || q.Step > longest ||
		q.Since < 1 || q.Since > longest {
		return protocol.Activity{}, fmt.Errorf(
			"a count takes 1 to %d periods, with a start and a length", protocol.MaxActivityPeriods)
	}
	search := protocol.Search{Since: q.Since, Until: q.Since + protocol.Millis(q.Step*int64(q.Periods))}
	all := newMatcher(search, owner)
	search.Outcomes = []protocol.Outcome{protocol.Failed, protocol.Denied, protocol.Silent}
	failed := newMatcher(search, owner)

	activity := protocol.Activity{Periods: make([]protocol.ActivityCount, q.Periods)}
	seen := map[string]bool{}
	add := func(entries []*Entry) {
		for _, e := range entries {
			isFirst := !seen[e.ID]
			seen[e.ID] = true
			// A run also matches by a later step, although it started before the first period.
			if !isFirst || e.Poll || !v.keeps(e) || !all.MatchesTime(e.Started) || !all.matches(e) {
				continue
			}
			period := &activity.Periods[int64(e.Started-q.Since)/q.Step]
			period.Jobs++
			if failed.matches(e) {
				period.Failed++
			}
		}
	}
	add(fresh)
	deadline := time.Now().Add(pageTime)
	for _, summary := range v.summaries {
		if summary.Class.isPoll() || !all.admits(summary) {
			continue
		}
		if time.Now().After(deadline) {
			activity.Partial = true
			break
		}
		b, err := v.read(ctx, summary)
		if err != nil {
			return protocol.Activity{}, err
		}
		add(b.Entries)
	}
	return activity, nil
}

// keeps reports whether an entry is still within its age limit, or can still change.
func (v *View) keeps(e *Entry) bool { return e.Open || !v.history.expired(e.class(), e.latest()) }
