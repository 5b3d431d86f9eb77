package mco

import (
	"context"
	"encoding/json"
	"fmt"

	"example.org/muster/client"
	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy/ruby"
)

// maxKeptReplies bounds the bytes of replies that are kept for a site's own aggregates.
const maxKeptReplies = 16 << 20

// siteAggregates runs the aggregates that are not built in. A node's schema only names them; the
// code comes from the operator's own libdir.
type siteAggregates struct {
	cfg    *config.Config
	action string
	wanted []ruby.Aggregate
	shown  []*aggregate // shown has an entry for each of wanted.

	replies []json.RawMessage
	size    int
	isStale bool // A reply has come since the last run.
}

// want adds an aggregate, or notes why it cannot run.
func (s *siteAggregates) want(g *aggregate, arguments json.RawMessage) {
	file, err := ruby.FindAggregate(s.cfg, g.function)
	switch {
	case err != nil:
		g.site.Error = err.Error()
	case g.formatErr != nil:
		// Ruby would not bound the format.
		g.site.Error = "its format is refused: " + g.formatErr.Error()
	default:
		g.site.Error = "it runs when the job has ended"
		s.wanted = append(s.wanted, ruby.Aggregate{Function: g.function, File: file, Output: g.output, Arguments: arguments})
		s.shown = append(s.shown, g)
	}
}

func (s *siteAggregates) add(r client.Result) {
	if len(s.wanted) == 0 || s.size > maxKeptReplies {
		return
	}
	reply, _ := json.Marshal(r) // The data has been decoded from JSON, so it encodes.
	s.replies, s.size, s.isStale = append(s.replies, reply), s.size+len(reply), true
	if s.size > maxKeptReplies {
		s.replies = nil
	}
}

// run brings the aggregates up to date with the replies.
func (s *siteAggregates) run() {
	if !s.isStale {
		return
	}
	s.isStale = false
	summaries, err := s.summarize()
	for i, g := range s.shown {
		if err != nil {
			g.site = ruby.Summary{Error: err.Error()}
		} else {
			g.site = summaries[i]
		}
	}
}

func (s *siteAggregates) summarize() ([]ruby.Summary, error) {
	if s.size > maxKeptReplies {
		return nil, fmt.Errorf("the replies are larger than the limit of %d MiB", maxKeptReplies>>20)
	}
	// The summary is also printed after Ctrl-C, which has ended the command's context.
	return ruby.Summarize(context.Background(), s.cfg, s.action, s.wanted, s.replies)
}
