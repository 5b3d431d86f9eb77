package history

import (
	"context"
	"fmt"
	"math"
	"time"
	"unique"

	"example.org/muster/internal/wire/protocol"
)

// countTime bounds the time that one count spends on reading blocks.
const countTime = 400 * time.Millisecond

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
	period := newMatcher(protocol.Search{Since: q.Since, Until: q.Since + protocol.Millis(q.Step*int64(q.Periods))}, owner)
	activity := protocol.Activity{Periods: make([]protocol.ActivityCount, q.Periods)}
	seen := map[rowKey]bool{}
	add := func(rows []countRow) {
		for _, r := range rows {
			if !period.MatchesTime(r.started) || seen[r.rowKey] {
				continue
			}
			seen[r.rowKey] = true
			isExpired := !r.open && v.history.expired(r.class, r.latest)
			if !r.counts || isExpired || owner != "" && r.owner.Value() != owner {
				continue
			}
			count := &activity.Periods[int64(r.started-q.Since)/q.Step]
			count.Jobs++
			if r.failed {
				count.Failed++
			}
		}
	}
	add(countRows(fresh))
	deadline := time.Now().Add(countTime)
	for _, summary := range v.summaries {
		if summary.Class.isPoll() || !period.admits(summary) {
			continue
		}
		rows := summary.counted.Load()
		if rows == nil && time.Now().After(deadline) {
			activity.Partial = true
			continue
		}
		if rows == nil {
			b, err := v.read(ctx, summary)
			if err != nil {
				return protocol.Activity{}, err
			}
			rows = new(countRows(b.Entries))
			summary.counted.Store(rows)
		}
		add(*rows)
	}
	return activity, nil
}

// A countRow is what a count needs of an entry. A block's summary keeps these once the block has been
// counted, so that it is read only once.
type countRow struct {
	rowKey
	owner                unique.Handle[string]
	latest               protocol.Millis
	class                Class
	counts, failed, open bool
}

func countRows(entries []*Entry) []countRow {
	failed := newMatcher(protocol.Search{
		Outcomes: []protocol.Outcome{protocol.Failed, protocol.Denied, protocol.Silent},
	}, "")
	rows := make([]countRow, len(entries))
	for i, e := range entries {
		rows[i] = countRow{
			rowKey: e.key(), owner: unique.Make(e.Owner), latest: e.latest(), class: e.class(),
			counts: !e.Poll && !e.Hidden, failed: failed.matches(e), open: e.Open,
		}
	}
	return rows
}
