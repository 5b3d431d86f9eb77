package mco

import (
	"io"
	"reflect"
	"testing"

	"github.com/spf13/pflag"

	"example.org/muster/client"
)

func TestSearchFlags(t *testing.T) {
	parse := func(args ...string) (s client.Search, err error) {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		flags.SetOutput(io.Discard)
		addSearchFlags(flags, &s)
		if err := flags.Parse(args); err != nil {
			return s, err
		}
		return s, s.Validate()
	}
	got, err := parse("--node", "a, b", "--node=c", "--action", "shell  run", "--outcome", "FAILED", "--search", "a,b")
	want := client.Search{
		Nodes: []string{"a", "b", "c"}, Actions: []string{"shell run"}, Outcomes: []client.Outcome{client.Failed}, Text: "a,b",
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, args := range [][]string{
		{"--node="}, {"--node=/web/"}, {"--caller=a b"}, {"--outcome=bad"}, {"--search= "}, {"--since=1h", "--until=2h"},
	} {
		if _, err := parse(args...); err == nil {
			t.Errorf("%q was accepted", args)
		}
	}
}
