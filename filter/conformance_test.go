package filter_test

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/spf13/pflag"

	"example.org/muster/filter"
	"example.org/muster/internal/testkit/conformance"
)

func parseArgs(args []string) (*filter.Filter, error) {
	var spec filter.Spec
	flags := pflag.NewFlagSet("find", pflag.ContinueOnError)
	add := func(items *[]string, short, long, alias string) {
		collect := func(item string) error { *items = append(*items, item); return nil }
		flags.FuncP(long, short, "", collect)
		flags.Func(alias, "", collect)
	}
	add(&spec.Facts, "F", "with-fact", "wf")
	add(&spec.Classes, "C", "with-class", "wc")
	add(&spec.Agents, "A", "with-agent", "wa")
	add(&spec.Identities, "I", "with-identity", "wi")
	flags.StringArrayVarP(&spec.With, "with", "W", nil, "")
	flags.StringArrayVarP(&spec.Select, "select", "S", nil, "")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, errors.New("stray argument")
	}
	return filter.Parse(spec)
}

func TestConformance(t *testing.T) {
	fleet := conformance.Fleet(t)
	for i, c := range conformance.Cases[struct {
		Args, Match []string
		Error       bool
	}](t, "filters.jsonl") {
		f, err := parseArgs(c.Args)
		if (err != nil) != c.Error {
			t.Errorf("line %d: %q: error %v, want one: %v", i+1, c.Args, err, c.Error)
		}
		if err != nil {
			continue
		}
		var got []string
		for _, name := range slices.Sorted(maps.Keys(fleet)) {
			if verdict, _ := f.Match(fleet[name]); verdict == filter.Yes {
				got = append(got, name)
			}
		}
		if !slices.Equal(got, c.Match) {
			t.Errorf("line %d: %q matches %v, want %v", i+1, c.Args, got, c.Match)
		}
	}
}
