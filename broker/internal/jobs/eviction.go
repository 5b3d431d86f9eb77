package jobs

import (
	"cmp"
	"slices"
	"time"

	"example.org/muster/broker/internal/history"
	"example.org/muster/internal/wire/protocol"
)

// A unit is what retention drops as one: a job's record, or those of a run and its jobs. A run that
// lacked a job could repeat that step when it is resumed.
type unit struct {
	history.Weight
	parts []indexEntry // The run comes first.
	// archived is true if the history has the unit, and so knows whether it has ended.
	archived bool
	// busy is true if it must stay.
	busy bool
}

func (u *unit) started() protocol.Millis { return u.parts[len(u.parts)-1].started }

// unitsOf groups a listing into units, oldest first.
func unitsOf(all []indexEntry, view *history.View, busy map[string]bool) (units []*unit) {
	if len(all) == 0 {
		return nil
	}
	weigh := view.Weights(all[0].started)
	runs := map[string]*unit{}
	for _, l := range all {
		if l.isRun {
			runs[l.id] = &unit{parts: []indexEntry{l}}
			units = append(units, runs[l.id])
		}
	}
	for _, l := range all {
		if run := runs[l.run]; run != nil {
			run.parts = append(run.parts, l)
		} else if !l.isRun {
			units = append(units, &unit{parts: []indexEntry{l}})
		}
	}
	for _, u := range units {
		u.busy = slices.ContainsFunc(u.parts, func(l indexEntry) bool { return busy[l.id] })
		u.Weight, u.archived = weigh(u.parts[0].id, u.parts[0].started)
	}
	slices.SortStableFunc(units, func(a, b *unit) int { return cmp.Compare(a.started(), b.started()) })
	return units
}

// evictionOrder sorts units, which are oldest first, into the order in which they make room. It leaves
// out those that are busy.
//
// First go the oldest large records, until such records take at most half of maxSize. Next come polls,
// read-only calls, changing calls, and changing calls that may still get a late result. The newest tenth
// comes last, because someone may be about to read it.
func evictionOrder(units []*unit, maxSize int64) []*unit {
	const (
		surplus = iota - 1
		readOnlyPolls
		changingPolls
		readOnlyCalls
		changingCalls
		awaited
		newest
	)
	ranks := make(map[*unit]int, len(units))
	var large int64
	for i, u := range slices.Backward(units) {
		isLarge := u.Size > maxSize/32
		if isLarge {
			large += u.Size
		}
		switch {
		case isLarge && i < len(units)-1 && large > maxSize/2:
			ranks[u] = surplus
		case i >= len(units)-1-len(units)/10:
			ranks[u] = newest
		case u.Class == history.ReadOnlyPolls:
			ranks[u] = readOnlyPolls
		case u.Class == history.ChangingPolls:
			ranks[u] = changingPolls
		case u.Class == history.ReadOnlyCalls:
			ranks[u] = readOnlyCalls
		case u.Silent:
			ranks[u] = awaited
		default:
			ranks[u] = changingCalls
		}
	}
	order := slices.DeleteFunc(slices.Clone(units), func(u *unit) bool { return u.busy })
	slices.SortStableFunc(order, func(a, b *unit) int { return cmp.Compare(ranks[a], ranks[b]) })
	return order
}

// tooOld splits units, which are oldest first, into those past an age and the rest.
func tooOld(units []*unit, maxAge time.Duration) (old, rest []*unit) {
	count := slices.IndexFunc(units, func(u *unit) bool { return time.Since(u.started().Time()) < maxAge })
	if count < 0 {
		count = len(units)
	}
	return units[:count], units[count:]
}

// tooMany splits units, which are oldest first, into those past a number of records and the rest. Only
// units from the time since count. Earlier ones were stored by a release without that limit.
func tooMany(units []*unit, since protocol.Millis, maxCount int, maxSize int64) (surplus, rest []*unit) {
	counted := slices.DeleteFunc(slices.Clone(units), func(u *unit) bool { return u.started() < since })
	count := 0
	for _, u := range counted {
		count += len(u.parts)
	}
	goes := map[*unit]bool{}
	for _, u := range evictionOrder(counted, maxSize) {
		if count <= maxCount {
			break
		}
		surplus, goes[u] = append(surplus, u), true
		count -= len(u.parts)
	}
	return surplus, slices.DeleteFunc(slices.Clone(units), func(u *unit) bool { return goes[u] })
}
