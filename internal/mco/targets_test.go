package mco

import (
	"slices"
	"strings"
	"testing"
)

func TestParseNodes(t *testing.T) {
	for text, want := range map[string][]string{
		"":                                {},
		"[]":                              {},
		"# list\n\n a.lab \nb.lab # db\n": {"a.lab", "b.lab"},
		`["a", {"sender":"b","data":{}}, {"certname":"c"}]`: {"a", "b", "c"},
		"{\"sender\":\"a\"}\n{\"sender\":\"b\"}\n":          {"a", "b"},
	} {
		if got, err := parseNodes("list", []byte(text)); err != nil || got == nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %#v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"a\nb c\n":            "list:2: ",
		`[{"sender":"a"},`:    "not valid JSON",
		`["a", {"name":"b"}]`: "entry 2",
		`["*"]`:               "entry 1",
	} {
		if _, err := parseNodes("list", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
