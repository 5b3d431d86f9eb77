package console

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/base/retry"
)

// topicClock changes twice a minute, for what moves with time alone or is not announced by the broker.
const (
	topicClock = "clock"
	clockTick  = 30 * time.Second
)

// An overview serves the cards of the first page. Each is a fragment, which loads and fails by itself.
type overview struct {
	*Server
	activity     map[string]*costlyAnswer[activityChart] // By the name of the range.
	failures     costlyAnswer[attentionCard]
	behind       costlyAnswer[attentionCard]
	certificates costlyAnswer[attentionCard]
}

func (s *Server) addOverview() {
	o := &overview{Server: s, activity: map[string]*costlyAnswer[activityChart]{}}
	for _, span := range activityRanges() {
		o.activity[span.Name] = &costlyAnswer[activityChart]{again: func() { s.publish("activity") }}
	}
	o.failures.again = func() { s.publish("failures") }
	o.behind.again = func() { s.publish("bundles") }
	o.certificates.again = func() { s.publish("certificates") }
	s.onEvent(o.see)
	s.onConnect(func(ctx context.Context, _ *client.Client) {
		for retry.Sleep(ctx, clockTick) {
			s.publish(topicClock)
		}
	})
	s.page("/{$}", o.show)
	s.page("/overview/fleet", overviewCard(s, "overview-fleet", o.readFleet))
	s.page("/overview/activity", overviewCard(s, "overview-activity", o.readActivity))
	s.page("/overview/facts", overviewCard(s, "overview-facts", o.readFacts))
	s.page("/overview/recent", overviewCard(s, "overview-recent", readRecentJobs))
	s.page("/overview/attention/{check}", o.showAttention)
}

// see outdates the kept answers that an event can change.
func (o *overview) see(e client.Event) {
	if e.Job != nil || e.Type == "gap" {
		o.failures.outdate()
		for _, chart := range o.activity {
			chart.outdate()
		}
	}
	if e.Job == nil || e.Job.Agent == "bundle" {
		o.behind.outdate()
		o.publish("bundles")
	}
}

type overviewPage struct {
	Range  string
	Ranges []activityRange
	Facts  string
	Checks []attentionCheck

	address *url.URL
}

func (o *overview) show(r *request) (view, error) {
	if _, err := o.fleet(); err != nil {
		return view{}, err
	}
	return view{Title: "Overview", Template: "overview", Data: overviewPage{
		Range: cmp.Or(r.FormValue("range"), defaultActivityRange), Ranges: activityRanges(), Facts: r.FormValue("facts"),
		Checks: o.attentionChecks(), address: r.URL,
	}}, nil
}

// With returns the page's address with other parameters.
func (p overviewPage) With(pairs ...string) string { return withQuery(p.address, pairs...) }

// Param returns a parameter of the address.
func (p overviewPage) Param(name string) string { return p.address.Query().Get(name) }

// An overviewRegion is the place of a card's content. Its id depends on its address, so that it is
// loaded again only when that changes.
type overviewRegion struct{ ID, Source, Topics string }

// Region returns the region for a fragment, whose address has the named parameters of the page's.
func (p overviewPage) Region(name, topics string, params ...string) overviewRegion {
	var pairs []string
	for _, param := range params {
		pairs = append(pairs, param, p.Param(param))
	}
	source := withQuery(&url.URL{Path: "/overview/" + name}, pairs...)
	return overviewRegion{fmt.Sprintf("card-%.6x", sha256.Sum256([]byte(source))), source, topics}
}

// overviewCard returns the handler of a card, which explains its own error in place of its content.
func overviewCard[T any](
	s *Server, template string, read func(*request, *client.Client) (T, error),
) func(*request) (view, error) {
	return func(r *request) (view, error) {
		c, err := s.fleet()
		if err != nil {
			return view{}, err
		}
		data, err := read(r, c)
		if err != nil && !isLost(err) {
			return view{Template: "problem", Data: explain(err)}, nil
		}
		return view{Template: template, Data: data}, err
	}
}

func readRecentJobs(r *request, c *client.Client) ([]historyRow, error) {
	page, err := c.History(r.Context(), client.HistoryQuery{Limit: 8, FoldPolls: true})
	return historyRows(page.Entries), err
}
