//go:build legacy

package legacy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
)

// A selection is a filter, and the digits that end the names of the nodes it means.
type selection struct {
	args   []string
	digits string
}

func everyKindOfFilter() []selection {
	return []selection{
		{nil, "12"},
		{words("-F role=web"), "1"},
		{words("-F role=/^d/"), "2"},
		{words("-F cpus>8"), "2"},
		{words("-C role::db"), "2"},
		{words("-C /web$/"), "1"},
		{words("-A deploy"), "1"},
		{words("-I /2$/"), "2"},
		{[]string{"-W", "base role=db"}, "2"},
		{[]string{"-S", "(/nothing/ or role=web) and not role::db"}, "1"},
		{[]string{"-S", "fact('os.family').value=/^Red/"}, "2"},
		{[]string{"-S", "fstat('/').type=directory and not role=db"}, "1"},
	}
}

// Ruby's nodes answer each of these wrongly, and would be selected by the first two.
func filtersThatRubyMisreads() []selection {
	return []selection{
		{[]string{"-S", "not role!=web"}, "1"},
		{words("-F kernel<5.5"), "1"},
		{words("-F os.family=RedHat"), "2"},
	}
}

// together runs subtests a few at a time, since each mostly waits for discovery.
type together struct {
	t     *testing.T
	group errgroup.Group
}

func (g *together) run(name string, test func(*testing.T)) {
	g.group.Go(func() error {
		g.t.Run(name, test)
		return nil
	})
}

// checkCommands runs the everyday commands of one mco against all of the fleet.
func (f *fleet) checkCommands(t *testing.T, mco func(...string) outcome, selections []selection) {
	g := &together{t: t}
	g.group.SetLimit(5)
	defer g.group.Wait() //nolint:errcheck // The subtests report for themselves.

	all, web := f.named("12"), f.named("1")
	g.run("ping", func(t *testing.T) { expect(t, mco, words("ping"), 0, all...) })
	for _, s := range selections {
		g.run("find "+strings.Join(s.args, " "), func(t *testing.T) {
			eventually(t, commandPatience, func() error {
				got := mco(append(words("find"), s.args...)...)
				if found := slices.Sorted(strings.FieldsSeq(got.stdout)); got.status != 0 || !slices.Equal(found, f.named(s.digits)) {
					return fmt.Errorf("want %s, got %v", f.named(s.digits), got)
				}
				return nil
			})
		})
	}
	g.run("facts", func(t *testing.T) {
		expect(t, mco, words("facts cpus"), 0, fmt.Sprintf("4 found %d time", len(web)), fmt.Sprintf("32 found %d time", len(web)))
	})
	for _, name := range web {
		g.run("inventory "+name, func(t *testing.T) { expect(t, mco, words("inventory "+name), 0, name, "role::web", "deploy", "Debian") })
	}
	g.run("rpc", func(t *testing.T) {
		expect(t, mco, words("rpc deploy plan app=shop count=2 share=1.0 -A deploy"), 0, append(f.named("1"), "Plan: shop x4 1.0 on web in eu", "Echoed: hello")...)
	})
	g.run("rpc that fails", func(t *testing.T) {
		expect(t, mco, words("rpc deploy refuse -A deploy"), 2, append(f.named("1"), "not today")...)
	})
	g.run("rpc that policy denies", func(t *testing.T) {
		expect(t, mco, words("rpc rpcutil collective_info -I new1"), 2, "rpcutil.policy:2")
	})
}

// checkBothClients runs the commands of each mco against both kinds of node.
func (f *fleet) checkBothClients(t *testing.T) {
	t.Run("ruby", func(t *testing.T) { f.checkCommands(t, f.theirs, everyKindOfFilter()) })
	t.Run("muster", func(t *testing.T) {
		f.checkCommands(t, f.ours, append(everyKindOfFilter(), filtersThatRubyMisreads()...))
	})
}
