package mco

import (
	"slices"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/client"
)

func parseCallFlags(extra string, args ...string) (*callFlags, error) {
	cmd := new(cobra.Command)
	flags := addCallFlags(cmd)
	if err := prepareFlags(cmd, func(string) string { return extra }); err != nil {
		return nil, err
	}
	return flags, cmd.ParseFlags(args)
}

func TestFlagsTakeMCollectivesForms(t *testing.T) {
	f, err := parseCallFlags(
		`--wf 'city=New York' -t 9 --np`,
		"--with-f",
		"a=1,2",
		"-t",
		"5",
		"--ln=10%",
		"--batch",
		"2",
		"--batch-s",
		"0.5",
	)
	if err != nil {
		t.Fatal(err)
	}
	r := f.given.Rollout
	if !slices.Equal(f.chosen.Filter.Facts, []string{"city=New York", "a=1,2"}) ||
		f.given.Timeout != 5*time.Second || !f.noProgress ||
		r.Limit != client.Percent(10) || r.Batch != client.Count(2) ||
		*r.BatchSleep != time.Second/2 {
		t.Errorf("got %+v and %+v", f.chosen, f.given)
	}
}

func TestFlagsThatCouldWidenACallAreRefused(t *testing.T) {
	for extra, args := range map[string][]string{
		"--with-fcat a=1": nil, "-F a=1 b=2": nil, "-F 'a=1": nil,
		"":     {"--nodes", ""},
		"--np": {"--with-", "a"},
		"-1":   {"-T", ""},
		"-j":   {"--limit", ""},
	} {
		if _, err := parseCallFlags(extra, args...); err == nil {
			t.Errorf("%q with %q passed", extra, args)
		}
	}
}
