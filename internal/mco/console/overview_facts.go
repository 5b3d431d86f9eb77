package console

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/mco/console/fleet"
)

func (o *overview) snapshot(r *request, paths ...string) (*fleet.Snapshot, error) {
	nodes, err := o.fleetView()
	if err != nil {
		return nil, err
	}
	return nodes.Snapshot(r.Context(), paths...)
}

// A fleetRing shows how much of the fleet is up.
type fleetRing struct {
	Up, Down, Total int
	// DownShare is the length of the arc of the down nodes, in percent of the ring.
	DownShare   float64
	IsBroadcast bool
	AskedAt     time.Time
	// Versions has the most common releases of mcod.
	Versions []fleet.ValueCount
}

func (o *overview) readFleet(r *request, _ *client.Client) (fleetRing, error) {
	s, err := o.snapshot(r)
	if err != nil {
		return fleetRing{}, err
	}
	ring := fleetRing{
		Up: s.Up, Down: s.Down, Total: len(s.Nodes), DownShare: visibleShare(s.Down, len(s.Nodes)),
		IsBroadcast: s.Source == fleet.Broadcast, AskedAt: s.AskedAt,
	}
	versions := map[string]int{}
	for _, n := range s.Nodes {
		versions[n.Version]++
	}
	delete(versions, "")
	for version, n := range versions {
		ring.Versions = append(ring.Versions, fleet.ValueCount{Value: version, Nodes: n})
	}
	slices.SortFunc(ring.Versions, func(a, b fleet.ValueCount) int {
		if a.Nodes != b.Nodes {
			return b.Nodes - a.Nodes
		}
		return strings.Compare(a.Value, b.Value)
	})
	ring.Versions = ring.Versions[:min(len(ring.Versions), 3)]
	return ring, nil
}

type factCharts struct {
	Charts []factChart
	// Ask, unless empty, is the address at which the nodes are asked for the facts that the broker does not give.
	Ask     string
	AskedAt time.Time
}

type factChart struct {
	fleet.Counts
	Path, Link string
	Bars       []factBar
	// Others counts the values that have no bar.
	Others int
}

type factBar struct {
	fleet.ValueCount
	Share float64
	Link  string
}

func (o *overview) readFacts(r *request, _ *client.Client) (charts factCharts, err error) {
	s, err := o.snapshot(r)
	if err != nil || len(s.Nodes) == 0 {
		return charts, err
	}
	// Asking the nodes is a call, which an overview must not make unless its user wants that.
	if s.Source != fleet.Roster && r.FormValue("ask") == "" {
		charts.Ask = withQuery(&url.URL{Path: "/"}, "facts", r.FormValue("facts"), "ask", "1")
		return charts, nil
	}
	var paths []string
	for path := range strings.SplitSeq(r.FormValue("facts"), ",") {
		path = strings.TrimSpace(path)
		if path != "" && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	isChosen := len(paths) > 0
	if !isChosen {
		paths, err = o.usualFacts(r.Context(), s.Source)
	}
	if err == nil {
		s, err = o.snapshot(r, paths...)
	}
	if err != nil {
		return charts, err
	}
	charts.AskedAt = s.AskedAt
	for _, path := range paths {
		chart := newFactChart(path, s.Count(path))
		if isChosen || len(chart.Bars) > 0 || chart.Unknown == len(s.Nodes) && len(charts.Charts) == 0 {
			charts.Charts = append(charts.Charts, chart)
		}
	}
	return charts, nil
}

// usualFacts returns up to four facts by which fleets are commonly divided. Of the names for one thing,
// it takes the first that the roster has.
func (o *overview) usualFacts(ctx context.Context, source fleet.Source) (paths []string, err error) {
	const most = 4
	nodes, err := o.fleetView()
	if err != nil {
		return nil, err
	}
	known, err := nodes.FactNames(ctx)
	for _, names := range [][]string{
		{"role"}, {"environment", "env"}, {"datacenter", "region", "site", "location"},
		{"os.name", "os.family", "operatingsystem", "osfamily"}, {"os.release.major", "operatingsystemmajrelease"},
		{"kernelrelease"}, {"os.architecture", "architecture"}, {"processors.count", "processorcount"},
	} {
		i := slices.IndexFunc(names, func(name string) bool { return source != fleet.Roster || slices.Contains(known, name) })
		if i >= 0 && len(paths) < most {
			paths = append(paths, names[i])
		}
	}
	return paths, err
}

func newFactChart(path string, counts fleet.Counts) factChart {
	const mostBars = 6
	chart := factChart{
		Counts: counts, Path: path, Others: max(len(counts.Values)-mostBars, 0),
		Link: "/nodes?" + url.Values{"cols": {path}}.Encode(),
	}
	for _, value := range counts.Values[:len(counts.Values)-chart.Others] {
		link := chart.Link
		if query := fleet.FactQuery(path, value.Value); query != "" {
			link = "/nodes?" + url.Values{"q": {query}}.Encode()
		}
		chart.Bars = append(chart.Bars, factBar{value, visibleShare(value.Nodes, counts.Values[0].Nodes), link})
	}
	return chart
}
