package history

import (
	"slices"
	"time"

	"example.org/muster/internal/wire/protocol"
)

// A call is a poll if its series has had pollThreshold calls, itself included, within pollWindow.
const (
	pollThreshold = 10
	pollWindow    = protocol.Millis(24 * time.Hour / time.Millisecond)
)

// Classify sorts new and changed entries, oldest first, and marks the polls among them. An entry that
// is stored already stays as much a poll, and at least as changing, as it was.
func (v *View) Classify(fresh []*Entry) {
	if len(fresh) == 0 {
		return
	}
	slices.SortFunc(fresh, oldestFirst)
	starts := map[uint32][]protocol.Millis{}
	for _, e := range fresh {
		starts[e.Series] = nil
	}
	for _, s := range v.summaries {
		if s.last < fresh[0].Started-pollWindow {
			break
		}
		for _, r := range s.Rows {
			if earlier, ok := starts[r.Series]; ok {
				starts[r.Series] = append(earlier, r.Started)
			}
		}
	}
	homes := v.homes(fresh)
	for _, e := range fresh {
		if homes[e.key()] == nil {
			starts[e.Series] = append(starts[e.Series], e.Started)
		}
	}
	for _, times := range starts {
		slices.Sort(times)
	}
	for _, e := range fresh {
		if home := homes[e.key()]; home != nil {
			e.Poll, e.Changing = home[0].Class.isPoll(), e.Changing || home[0].Class.isChanging()
			continue
		}
		from, _ := slices.BinarySearch(starts[e.Series], e.Started-pollWindow)
		to, _ := slices.BinarySearch(starts[e.Series], e.Started+1)
		e.Poll = to-from >= pollThreshold
	}
}

// homes returns the summaries of the blocks that have the entries, which are sorted oldest first. An
// entry is in several if a broker died while moving it, or two added it at once. The highest class comes first.
func (v *View) homes(entries []*Entry) map[rowKey][]*summary {
	homes := make(map[rowKey][]*summary, len(entries))
	for _, e := range entries {
		homes[e.key()] = nil
	}
	for _, s := range v.summaries {
		if len(entries) == 0 || s.last < entries[0].Started {
			break
		}
		for _, r := range s.Rows {
			if others, ok := homes[r.key()]; ok && !slices.Contains(others, s) {
				homes[r.key()] = append(others, s)
			}
		}
	}
	for _, all := range homes {
		slices.SortStableFunc(all, func(a, b *summary) int { return int(b.Class - a.Class) })
	}
	return homes
}

// beginsPoll reports whether an entry is one of the first calls of a series that then became a poll.
func (v *View) beginsPoll(e *Entry, fresh []*Entry) bool {
	for _, s := range v.summaries {
		if s.last < e.Started {
			break
		}
		if s.first <= e.Started+pollWindow && slices.Contains(s.series, e.Series) {
			return true
		}
	}
	return slices.ContainsFunc(fresh, func(later *Entry) bool {
		gap := later.Started - e.Started
		return later.Poll && later.Series == e.Series && gap >= 0 && gap <= pollWindow
	})
}
