package console

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"time"

	"example.org/muster/client"
)

const defaultActivityRange = "24h"

// An activityRange is a stretch of time that the chart can show.
type activityRange struct {
	Name    string
	step    time.Duration
	periods int
	// Every labelEvery-th bar is labelled, in layout.
	labelEvery int
	layout     string
}

func activityRanges() []activityRange {
	return []activityRange{
		{"1h", 2 * time.Minute, 30, 5, "15:04"},
		{"24h", 30 * time.Minute, 48, 8, "15:04"},
		{"7d", 4 * time.Hour, 42, 6, "Mon 2"},
		{"30d", 24 * time.Hour, 30, 5, "Jan 2"},
	}
}

// index numbers the period that holds t. Periods are aligned to the clock of t's zone.
func (a activityRange) index(t time.Time) int64 {
	_, offset := t.Zone()
	return (t.Unix() + int64(offset)) / int64(a.step.Seconds())
}

// start returns the start of the first period, such that the last one holds now. Periods have one length,
// so the time keeps the offset of now. Otherwise a change of the clocks would shift earlier bars by a day.
func (a activityRange) start(now time.Time) time.Time {
	zone, offset := now.Zone()
	first := a.index(now) - int64(a.periods) + 1
	return time.Unix(first*int64(a.step.Seconds())-int64(offset), 0).In(time.FixedZone(zone, offset))
}

type activityChart struct {
	Jobs, Failed int
	// Top is the count at the top of the chart, and Half that in its middle.
	Top, Half int
	Bars      []activityBar
	Partial   bool
	SeesAll   bool
}

// An activityBar has its places in percent of the chart's width and height. Failed jobs are at its foot.
type activityBar struct {
	X, Middle, Width, Slot, SlotX float64
	Y, Height, FailedY, Failed    float64
	Link, Title, Label            string
	IsEmpty                       bool
}

func (o *overview) readActivity(r *request, c *client.Client) (activityChart, error) {
	name, ranges := cmp.Or(r.FormValue("range"), defaultActivityRange), activityRanges()
	i := slices.IndexFunc(ranges, func(a activityRange) bool { return a.Name == name })
	if i < 0 {
		return activityChart{}, notFound("The chart has no such range.")
	}
	span := ranges[i]
	chart, err := o.activity[name].get(func() (activityChart, error) {
		start := span.start(time.Now())
		counted, err := c.Activity(r.Context(), start, span.step, span.periods)
		if counted.Partial {
			o.activity[name].outdate()
			o.publish("activity")
		}
		return newActivityChart(span, start, counted), err
	})
	chart.SeesAll = o.role().MayReadAll()
	return chart, err
}

func newActivityChart(span activityRange, start time.Time, counted client.Activity) activityChart {
	chart := activityChart{Partial: counted.Partial}
	most := 0
	for _, period := range counted.Periods {
		chart.Jobs, chart.Failed, most = chart.Jobs+period.Jobs, chart.Failed+period.Failed, max(most, period.Jobs)
	}
	chart.Half = roundUpCount((most + 1) / 2)
	chart.Top = 2 * chart.Half
	slot := 100 / float64(span.periods)
	for i, period := range counted.Periods {
		from := start.Add(time.Duration(i) * span.step)
		bar := activityBar{
			SlotX: slot * float64(i), Slot: slot, Width: slot * 0.68, IsEmpty: period.Jobs == 0,
			Height: visibleShare(period.Jobs, chart.Top), Failed: visibleShare(period.Failed, chart.Top),
			Title: fmt.Sprintf("%s: %s, %s failed",
				from.Format("Mon Jan 2, 15:04"), countOf(period.Jobs, "job"), groupDigits(period.Failed)),
		}
		bar.X, bar.Middle = bar.SlotX+(slot-bar.Width)/2, bar.SlotX+slot/2
		bar.Y, bar.FailedY = 100-bar.Height, 100-bar.Failed
		// The end of a search includes the second that it names.
		last := from.Add(span.step - time.Second)
		search := url.Values{"since": {from.Format(time.RFC3339)}, "until": {last.Format(time.RFC3339)}}
		bar.Link = "/history?" + search.Encode()
		if (span.index(start)+int64(i))%int64(span.labelEvery) == 0 {
			bar.Label = from.Format(span.layout)
		}
		chart.Bars = append(chart.Bars, bar)
	}
	return chart
}

// roundUpCount returns the least of 2, 3, 5, 10, 20, 30, 50 and so on that is at least n.
func roundUpCount(n int) int {
	for scale := 1; ; scale *= 10 {
		for _, digit := range []int{2, 3, 5, 10} {
			if digit*scale >= n || scale > 1e7 {
				return digit * scale
			}
		}
	}
}

// visibleShare returns n in percent of whole, and at least enough to be seen unless n is zero.
func visibleShare(n, whole int) float64 {
	if n <= 0 {
		return 0
	}
	return min(max(100*float64(n)/float64(whole), 1.5), 100)
}
