package console

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/mco/calltext"
	"example.org/muster/internal/mco/searchtext"
)

const historyPageSize = 50

func (s *Server) addHistory() {
	s.page("/history", s.showHistory)
}

// A historyPage is one page of a search. Its address has a parameter for each flag of mco jobs list.
type historyPage struct {
	Rows []historyRow
	// Invalid says what is wrong with the search, and InvalidTerm in which field, if in one.
	Invalid, InvalidTerm string
	Err                  error
	IsSearch, Folded     bool
	SeesAll              bool
	// Older and Newest are addresses, or empty.
	Older, Newest string

	address *url.URL
}

func (s *Server) showHistory(r *request) (view, error) {
	c, err := s.fleet()
	if err != nil {
		return view{}, err
	}
	p := &historyPage{address: r.URL, SeesAll: s.role().MayReadAll()}
	shown := view{Title: "History", Template: "history", Data: p}
	query := client.HistoryQuery{
		Limit: min(r.number("limit", historyPageSize), 200), Cursor: p.Param("cursor"), FoldPolls: p.Param("polls") == "",
	}
	if query.Cursor != "" {
		p.Newest = p.With("cursor", "", "open", "")
	}
	query.Search, p.InvalidTerm, err = parseSearch(r.URL.Query(), time.Now())
	if err != nil {
		p.Invalid = err.Error()
		return shown, nil
	}
	page, err := c.History(r.Context(), query)
	if isLost(err) {
		return view{}, err
	}
	p.Rows, p.Folded, p.IsSearch, p.Err = historyRows(page.Entries), page.Folded, !query.Search.IsZero(), err
	if page.Next != "" {
		p.Older = p.With("cursor", page.Next, "open", "")
	}
	p.addSteps(r.Context(), c)
	return shown, nil
}

// isLost reports whether an error is the loss of the broker. A live region then keeps what it shows.
func isLost(err error) bool { return err != nil && explain(err).Kind == "lost" }

func searchTerms() []string {
	return []string{"node", "caller", "action", "outcome", "since", "until", "search"}
}

// parseSearch returns, with an error, the term that caused it, if one did.
func parseSearch(params url.Values, now time.Time) (search client.Search, term string, err error) {
	search.Changing = params.Get("changing") != ""
	for _, term := range searchTerms() {
		for _, text := range params[term] {
			if strings.TrimSpace(text) == "" {
				continue
			}
			if err := searchtext.Add(&search, term, text, now); err != nil {
				return search, term, fmt.Errorf("%s: %w", term, err)
			}
		}
	}
	return search, "", search.Validate()
}

// addSteps lets each run be opened, and reads the steps of the one that the address has open.
func (p *historyPage) addSteps(ctx context.Context, c *client.Client) {
	for i := range p.Rows {
		row := &p.Rows[i]
		if row.State == "" {
			continue
		}
		row.Toggle, row.IsOpen = p.With("open", row.ID), p.Param("open") == row.ID
		if !row.IsOpen {
			continue
		}
		row.Toggle = p.With("open", "")
		whole, err := c.HistoryEntry(ctx, row.ID)
		if err != nil {
			row.StepsErr = err
			continue
		}
		steps := whole.Steps[:min(len(whole.Steps), historyPageSize)]
		for i := range steps {
			steps[i].Nodes = nil // These are all of the targets, not those that the search names.
		}
		row.StepRows, row.MoreSteps = historyRows(steps), len(whole.Steps)-len(steps)
	}
}

// Param returns a parameter of the address. The values of a repeated one are joined.
func (p *historyPage) Param(name string) string {
	separator := ","
	if name == "search" {
		separator = " "
	}
	return strings.Join(p.address.Query()[name], separator)
}

// With returns the page's address with other parameters.
func (p *historyPage) With(pairs ...string) string { return withQuery(p.address, pairs...) }

// A historyField is a text field of the search.
type historyField struct {
	Term, Label, Example, Value string
	IsInvalid                   bool
}

func (p *historyPage) Field(term, label, example string) historyField {
	return historyField{term, label, example, p.Param(term), p.InvalidTerm == term}
}

// OutcomeChoices returns the values of the menu of outcomes, including the one that the address has.
func (p *historyPage) OutcomeChoices() []string {
	choices := []string{failedOutcomes}
	for _, outcome := range calltext.WorstFirst(client.Running) {
		choices = append(choices, string(outcome))
	}
	if chosen := p.Param("outcome"); chosen != "" && !slices.Contains(choices, chosen) {
		choices = append(choices, chosen)
	}
	return choices
}

// failedOutcomes are those that make a job count as failed, as a search takes them.
const failedOutcomes = "failed,denied,silent"

// A historyRow is an entry as the template "history-table" shows it.
type historyRow struct {
	client.HistoryEntry
	// Call has the words of mco jobs list, and States says what stopped the job.
	Call   string
	States []string
	Tally  []historyCount
	// Named has the outcomes of the nodes that the search names, if they are few.
	Named []historyCount
	// Toggle is the address that shows or hides a run's steps, or empty.
	Toggle   string
	IsOpen   bool
	StepRows []historyRow
	// MoreSteps counts the calls that StepRows leaves out. A run has one for each step of each batch.
	MoreSteps int
	StepsErr  error
}

// A historyCount is an outcome, with the number of its nodes or the name of one.
type historyCount struct {
	Outcome client.Outcome
	Label   string
}

func historyRows(entries []client.HistoryEntry) []historyRow {
	const mostNamed = 3
	rows := make([]historyRow, len(entries))
	for i, e := range entries {
		row := historyRow{HistoryEntry: e, Call: calltext.Line(e, false), States: calltext.States(e.JobSummary)}
		for _, outcome := range calltext.WorstFirst(client.Running) {
			n := e.Counts[outcome]
			if outcome == client.Running {
				n = e.Running
			}
			if n > 0 {
				row.Tally = append(row.Tally, historyCount{outcome, groupDigits(n)})
			}
		}
		if len(e.Nodes) <= mostNamed && e.Targets > 1 {
			for _, node := range slices.Sorted(maps.Keys(e.Nodes)) {
				row.Named = append(row.Named, historyCount{e.Nodes[node], node})
			}
		}
		rows[i] = row
	}
	return rows
}
