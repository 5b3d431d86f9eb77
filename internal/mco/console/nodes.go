package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"example.org/muster/client"
	"example.org/muster/client/sheet"
	"example.org/muster/internal/mco/console/fleet"
)

const nodesPerPage = 50

// A nodeList is the nodes that an address of the Nodes screen selects.
type nodeList struct {
	query    fleet.Query
	match    fleet.Match
	snapshot *fleet.Snapshot
	facts    []string
	// nodes holds those that match and are in the chosen state. up and down count all that match.
	nodes    []client.Node
	up, down int
}

// nodesPage is the data of the template "nodes".
type nodesPage struct {
	Query, State, Cols, Sort string
	// Malformed is true if the filter box has an error, in which case there is no table.
	Malformed bool
	Match     fleet.Match
	// Instead is the address of Match.Instead.
	Instead string
	States  []stateTab
	Columns []nodeColumn
	Rows    []nodeRow
	Pager   pager
	// Fleet is the number of nodes, whatever the filter.
	Fleet int
	// AsksNodes is true if facts come from nodes, and NoRoster if the list of nodes does too.
	AsksNodes, NoRoster bool
	AskedAt             time.Time
	// Unknown counts the listed nodes whose facts could not be read.
	Unknown int
	// Collective is the one that Run calls. Callable counts the listed nodes in it, and Outside the rest.
	Collective        string
	Callable, Outside int
	// CSV and Run are addresses. Run is empty if the list depends on a state, which no filter tests.
	CSV, Run string
}

type stateTab struct {
	Label, Address string
	Nodes          int
	Current        bool
}

func (s *Server) addNodes() {
	s.page("/nodes", s.showNodes)
	s.handle("GET /nodes.csv", s.serveNodesCSV)
	s.action("/selections", s.selectNodes)
}

// listNodes reads the parameters q, state and cols.
func (s *Server) listNodes(ctx context.Context, params url.Values) (*nodeList, error) {
	v, err := s.fleetView()
	if err != nil {
		return nil, err
	}
	list := &nodeList{}
	list.query, err = fleet.ParseQuery(params.Get("q"))
	if err != nil {
		return nil, err
	}
	list.facts, list.snapshot, err = readColumns(ctx, v, params.Get("cols"))
	if err != nil {
		return nil, err
	}
	list.match, err = v.Match(ctx, list.query)
	if err != nil {
		return nil, err
	}
	state := params.Get("state")
	for _, n := range list.snapshot.Nodes {
		if _, matches := slices.BinarySearch(list.match.Nodes, n.Identity); !matches {
			continue
		}
		if n.Connected {
			list.up++
		} else {
			list.down++
		}
		if n.Connected && state != "down" || !n.Connected && state != "up" {
			list.nodes = append(list.nodes, n)
		}
	}
	return list, nil
}

func (s *Server) showNodes(r *request) (view, error) {
	params := r.URL.Query()
	page := &nodesPage{Query: params.Get("q"), State: params.Get("state"), Cols: params.Get("cols"), Sort: params.Get("sort")}
	shown := view{Title: "Nodes", Template: "nodes", Data: page}
	list, err := s.listNodes(r.Context(), params)
	if _, page.Malformed = errors.AsType[*fleet.QueryError](err); page.Malformed {
		return shown, nil
	}
	if err != nil {
		return view{}, err
	}
	if params.Has("add") {
		cols, err := addColumn(list.facts, params.Get("add"))
		return view{Redirect: withQuery(r.URL, "add", "", "cols", cols, "q", page.Query, "state", page.State, "sort", page.Sort)}, err
	}

	source := list.snapshot.Source
	page.Fleet, page.AsksNodes, page.NoRoster = len(list.snapshot.Nodes), source != fleet.Roster, source == fleet.Broadcast
	page.Match, page.AskedAt = list.match, cmp.Or(list.snapshot.AskedAt, list.match.AskedAt)
	page.Instead = withQuery(r.URL, "q", list.match.Instead, "page", "")
	page.States = list.stateTabs(r.URL)
	page.Columns = list.columns(r.URL)
	if err := sortNodes(list.nodes, page.Columns); err != nil {
		return view{}, err
	}
	page.Pager = newPager(r.URL, len(list.nodes), nodesPerPage)
	for _, n := range list.nodes[page.Pager.Start:page.Pager.End] {
		page.Rows = append(page.Rows, list.row(n, page.Columns))
	}
	for _, n := range list.nodes {
		if list.problem(n) != "" {
			page.Unknown++
		}
		if s.isOutside(n) {
			page.Outside++
		}
	}
	page.Collective, page.Callable = s.opts.Fleet.Collective, len(list.nodes)-page.Outside
	page.CSV = withQuery(&url.URL{Path: "/nodes.csv", RawQuery: r.URL.RawQuery}, "page", "")
	if page.State != "up" && page.State != "down" {
		page.Run = withQuery(&url.URL{Path: "/run"}, "q", list.query.Text)
	}
	return shown, nil
}

// isOutside reports whether a node is known not to be in the collective that Run calls.
func (s *Server) isOutside(n client.Node) bool {
	collective := s.opts.Fleet.Collective
	return collective != "" && len(n.Collectives) > 0 && !slices.Contains(n.Collectives, collective)
}

func (l *nodeList) stateTabs(address *url.URL) []stateTab {
	chosen := address.Query().Get("state")
	tab := func(label, state string, nodes int) stateTab {
		return stateTab{label, withQuery(address, "state", state, "page", ""), nodes, state == chosen}
	}
	tabs := []stateTab{tab("All", "", l.up+l.down), tab("Up", "up", l.up), tab("Down", "down", l.down)}
	tabs[0].Current = !tabs[1].Current && !tabs[2].Current
	return tabs
}

func (l *nodeList) names() []string {
	names := make([]string, len(l.nodes))
	for i, n := range l.nodes {
		names[i] = n.Identity
	}
	return names
}

// selectNodes carries nodes over to Run: those in the field ticked, or else all that the address lists.
func (s *Server) selectNodes(r *request) (answer, error) {
	names := strings.Fields(r.FormValue("ticked"))
	if r.FormValue("listed") != "" {
		list, err := s.listNodes(r.Context(), r.Form)
		if err != nil {
			return answer{}, err
		}
		list.nodes = slices.DeleteFunc(list.nodes, s.isOutside)
		names = list.names()
	}
	if len(names) == 0 {
		return answer{}, errors.New("no node is selected")
	}
	return answer{Redirect: "/run?selection=" + s.nodes.selections.Add(names)}, nil
}

func (s *Server) serveNodesCSV(w http.ResponseWriter, r *http.Request) {
	table, err := s.nodesTable(r.Context(), r.URL.Query())
	if err != nil {
		http.Error(w, explain(err).Message, http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	w.Header().Set("Content-Disposition", `attachment; filename="nodes.csv"`)
	_ = table.WriteCSV(w) // It fails only if the browser has gone.
}

// nodesTable returns what mco nodes --csv would. It reads the facts again, because the view cuts
// long values short.
func (s *Server) nodesTable(ctx context.Context, params url.Values) (*sheet.Table, error) {
	c, err := s.fleet()
	if err != nil {
		return nil, err
	}
	list, err := s.listNodes(ctx, params)
	if err != nil {
		return nil, err
	}
	var nodes []client.InventoryNode
	if len(list.nodes) > 0 {
		nodes, err = c.Inventory(ctx, client.InventoryQuery{Selection: client.Selection{Nodes: list.names()}, Facts: list.facts})
		if err != nil {
			return nil, err
		}
	}
	table := sheet.OfNodes(nodes, list.facts)
	if order := params.Get("sort"); slices.Contains(table.Columns, strings.TrimPrefix(order, "-")) {
		err = table.Sort(order)
	}
	return table, err
}
