package filter_test

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/spf13/pflag"

	"example.org/muster/facts"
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

func TestVersionConformance(t *testing.T) {
	for i, c := range conformance.Cases[struct {
		Value, Operand string
		Less           bool
	}](t, "versions.jsonl") {
		set, err := facts.Parse([]byte("v: '" + c.Value + "'"))
		if err != nil {
			t.Fatal(err)
		}
		node := packageNode(c.Value, "dpkg")
		node.Facts = set
		for test, want := range map[string]bool{
			"v<": c.Less, "v>=": !c.Less, "package('p').status<": c.Less, "package('p').status>=": !c.Less,
		} {
			verdict, err := mustParse(t, "-S", test+c.Operand).Match(node)
			if err != nil || (verdict == filter.Yes) != want {
				t.Errorf("line %d: %s%s on %s gives %v, %v", i+1, test, c.Operand, c.Value, verdict, err)
			}
		}
	}
}

// packageNode returns a node on which every package has one status.
func packageNode(status, order string) *filter.Node {
	fields := map[string]string{"status": status, "status_order": order}
	return &filter.Node{Data: func(call filter.Call) (facts.Value, bool, error) {
		text, found := fields[call.Field]
		return facts.NewText(text), found, nil
	}}
}

func TestPackagesOrderAsTheirManagerDoes(t *testing.T) {
	for _, c := range []struct {
		status, order, test string
		want                filter.Verdict
	}{
		{"1.0.a-1", "dpkg", ">1.0.1", filter.Yes},
		{"1.0.a-1", "rpm", "<1.0.1", filter.Yes},
		{"1.0_rc1-r0", "apk", "<1.0", filter.Yes},
		{"1.0_rc1-1", "rpm", ">1.0", filter.Yes},
		{"absent", "dpkg", ">=3.0.11", filter.No},
		{"absent", "rpm", "<3.0.11", filter.No},
		{"absent", "apk", "=absent", filter.Yes},
	} {
		got, err := mustParse(t, "-S", "package('p').status"+c.test).Match(packageNode(c.status, c.order))
		if got != c.want || err != nil {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}
