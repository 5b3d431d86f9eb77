package mco

import (
	"time"

	"github.com/spf13/pflag"

	"example.org/muster/client"
	"example.org/muster/internal/mco/searchtext"
)

// addSearchFlags adds the flags that select past calls. They fill in s, which the command must then
// check with [client.Search.Validate].
func addSearchFlags(flags *pflag.FlagSet, s *client.Search) {
	add := func(term, usage string) {
		flags.Func(term, usage, func(text string) error { return searchtext.Add(s, term, text, time.Now()) })
	}
	add("node", "only calls to the node with this `NAME`; may be repeated")
	add("caller", "only calls by this `CALLER`, such as alice or cert=alice; may be repeated")
	add("action", "only calls of this `ACTION` or agent, such as service.restart or shell; may be repeated")
	add("outcome", "only calls with this `OUTCOME` on some node, or on that of --node; may be repeated")
	flags.BoolVar(&s.Changing, "changing", false, "only calls that can change things")
	add("since", "only calls from this `TIME` on: a date such as 2026-03-17, or an age such as 2h or 7d")
	add("until", "only calls up to this `TIME`; a date includes its whole day")
	add("search", "only calls whose inputs or reason have every word of this `TEXT`")
}
