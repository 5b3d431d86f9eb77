package filter_test

import (
	"strings"
	"testing"

	"example.org/muster/filter"
)

func TestGiven(t *testing.T) {
	parse := func(text string) *filter.Filter {
		if text == "" {
			return nil
		}
		f, err := filter.Parse(filter.Spec{Select: []string{text}})
		if err != nil {
			t.Fatal(err)
		}
		return f
	}
	for _, c := range []struct {
		filter, known string
		want          filter.Verdict
	}{
		{"", "env=prod", filter.Yes},
		{"env=prod", "", filter.Unknown},
		{"env=prod", "role=db and env=prod", filter.Yes},
		{"role=db and env=prod", "env=prod", filter.Unknown},
		{"role=db and env=dev", "env=prod", filter.No},
		{"env!=prod", "env=prod", filter.No},
		{"not env=dev", "env=prod", filter.Yes},
		{"env=dev", "env!=dev", filter.No},
		{"env=dev", "not env=dev", filter.No},
		{"env=test", "env!=dev", filter.Unknown},
		{"env=dev", "env=/^prod/", filter.No},
		{"env=/^prod/", "env=/^prod/", filter.Yes},
		{"env=/^dev/", "env=/^prod/", filter.Unknown},
		{"env=a or env=b", "env=b or env=a", filter.Yes},
		{"env=a", "env=b or env=a", filter.Unknown},
		{"env=c", "env=b or env=a", filter.No},
		{"not role::db", "role::db", filter.No},
		{strings.Repeat("(a=1 or b=1 and ", 20) + "c=1" + strings.Repeat(")", 20),
			strings.Repeat("(", 20) + "f=1" + strings.Repeat(" and d=1 or e=1)", 20), filter.Unknown},
		{"role::web", "role::db", filter.Unknown},
		{"input('a').value=x", "input('a').value=x", filter.Unknown},
	} {
		if got := parse(c.filter).Given(parse(c.known)); got != c.want {
			t.Errorf("%q given %q: got %v, want %v", c.filter, c.known, got, c.want)
		}
	}
}
