package console

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"example.org/muster/client"
	"example.org/muster/internal/mco/console/fleet"
)

const (
	factsPerPage = 100
	// maxShownFact is the size in bytes at which a fact is cut, unless it is the one searched for.
	maxShownFact = 400
	// maxShownClasses limits the classes on a page. The search finds the others.
	maxShownClasses = 300
	nodeHistorySize = 25
)

// nodePage is the data of the template "node".
type nodePage struct {
	fleet.Detail
	// Tab is "facts", "classes" or "history".
	Tab, Search string
	// Path is the node's address, and Query the filter that selects it.
	Path, Query         string
	AsksNodes, NoRoster bool
	// OutsideOf is the collective that Run calls, if the node is not in it.
	OutsideOf string

	// FactCount is the number of facts, whatever the search.
	FactCount int
	Shown     []shownFact
	Pager     pager
	// ShownClasses holds the classes that the search finds, and MoreClasses counts those left out.
	ShownClasses []namedQuery
	MoreClasses  int

	Bundle     *client.NodeBundle
	BundleErr  error
	History    []historyRow
	HistoryErr error
}

type shownFact struct {
	Path, Value string
	// Query selects the nodes that have the same value.
	Query string
	Cut   bool
}

// A namedQuery is a name with the filter for the nodes that have it.
type namedQuery struct{ Name, Query string }

func (s *Server) addNode() {
	s.funcs["agentQuery"] = fleet.AgentQuery
	s.page("/nodes/{name}", s.showNode)
}

func (s *Server) showNode(r *request) (view, error) {
	c, err := s.fleet()
	if err != nil {
		return view{}, err
	}
	v, err := s.fleetView()
	if err != nil {
		return view{}, err
	}
	name := r.PathValue("name")
	detail, err := v.Node(r.Context(), name)
	if errors.Is(err, client.ErrNoTargets) {
		return view{}, noSuchNode(name, detail.Source)
	}
	if err != nil {
		return view{}, err
	}
	page := &nodePage{
		Detail: detail, Tab: r.FormValue("tab"), Search: strings.TrimSpace(r.FormValue("search")),
		Path: "/nodes/" + url.PathEscape(name), Query: fleet.NodeQuery(name),
		AsksNodes: detail.Source != fleet.Roster, NoRoster: detail.Source == fleet.Broadcast,
	}
	if s.isOutside(detail.Node) {
		page.OutsideOf = s.opts.Fleet.Collective
	}
	page.findFacts(r.URL)
	switch page.Tab {
	case "classes":
		page.findClasses()
	case "history":
		page.History, page.HistoryErr = nodeHistory(r.Context(), c, name)
	default:
		page.Tab = "facts"
	}
	if !page.NoRoster {
		page.Bundle, page.BundleErr = nodeBundle(r.Context(), c, detail.Node)
	}
	return view{Title: name, Template: "node", Data: page}, nil
}

func noSuchNode(name string, source fleet.Source) error {
	p := &problem{
		Kind: "missing", Title: "No such node", Message: fmt.Sprintf("The roster has no node named %.80q.", name),
		Advice: "It may have been forgotten. Look for it under Nodes.",
	}
	if source == fleet.Broadcast {
		p.Message = fmt.Sprintf("No node named %.80q answered.", name)
		p.Advice = "This server keeps no roster, so a node that is down is unknown. Ask again under Nodes."
	}
	return p
}

// found reports whether a text has each word of the search, in either case.
func (p *nodePage) found(text string) bool {
	text = strings.ToLower(text)
	for word := range strings.FieldsSeq(strings.ToLower(p.Search)) {
		if !strings.Contains(text, word) {
			return false
		}
	}
	return true
}

func (p *nodePage) findFacts(address *url.URL) {
	var found []shownFact
	for path, value := range fleet.Leaves(p.Facts) {
		p.FactCount++
		fact := shownFact{Path: path, Value: value.String()}
		if !p.found(path + " " + fact.Value) {
			continue
		}
		if len(fact.Value) <= maxShownFact {
			fact.Query = fleet.SameValueQuery(path, value)
		} else if path != p.Search {
			fact.Value, fact.Cut = strings.ToValidUTF8(fact.Value[:maxShownFact], ""), true
		}
		found = append(found, fact)
	}
	p.Pager = newPager(address, len(found), factsPerPage)
	p.Shown = found[p.Pager.Start:p.Pager.End]
}

func (p *nodePage) findClasses() {
	for _, class := range p.Classes {
		switch {
		case !p.found(class):
		case len(p.ShownClasses) == maxShownClasses:
			p.MoreClasses++
		default:
			p.ShownClasses = append(p.ShownClasses, namedQuery{class, fleet.ClassQuery(class)})
		}
	}
}

func nodeBundle(ctx context.Context, c *client.Client, n client.Node) (*client.NodeBundle, error) {
	sel := client.Selection{Nodes: []string{n.Identity}, Online: new(false)}
	if len(n.Collectives) > 0 {
		sel.Collective = n.Collectives[0]
	}
	status, err := c.BundleStatus(ctx, sel)
	if err != nil || len(status.Nodes) == 0 {
		return nil, err
	}
	return &status.Nodes[0], nil
}

func nodeHistory(ctx context.Context, c *client.Client, name string) ([]historyRow, error) {
	query := client.HistoryQuery{Search: client.Search{Nodes: []string{name}}, Limit: nodeHistorySize, FoldPolls: true}
	page, err := c.History(ctx, query)
	var entries []client.HistoryEntry
	for _, e := range page.Entries {
		// A search for "web" also finds the node "web.example.com".
		if outcome, targeted := e.Nodes[name]; targeted {
			e.Nodes = map[string]client.Outcome{name: outcome}
		} else if len(e.Nodes) > 0 {
			continue
		}
		entries = append(entries, e)
	}
	return historyRows(entries), err
}
