//go:build legacy

package legacy

import (
	"fmt"
	"path/filepath"
	"testing"
)

// checkSitePlugins runs a site's plugins on one node of each kind, and expects the same of both.
func checkSitePlugins(t *testing.T, settings string) {
	f := startFleet(t, "plugins", settings+"libdir = "+testdata(t, "daemon")+"\n")
	f.add("old1", "")
	// Whether mcollectived loads this agent depends on the order of its directories' entries.
	libdir := t.TempDir()
	heir := filepath.Join(libdir, "mcollective", "agent", "heir")
	write(t, heir+".ddl", read(testdata(t, "site/mcollective/agent/shelf.ddl")))
	write(t, heir+".rb", `class MCollective::Agent::Heir < MCollective::Agent::Shelf
  activate_when { MCollective::Util.has_agent?("lazy") && MCollective::Data.shelf("x")[:n] == 3 }
end`)
	f.add("new1", "agents = shell\nplugin.actionpolicy.allow_unconfigured = 1\nlibdir = "+libdir+"\n")
	f.awaitNodes()
	both := words("-I old1 -I new1")
	g := &together{t: t}
	g.group.SetLimit(3)
	defer g.group.Wait() //nolint:errcheck // The subtests report for themselves.

	for _, c := range []struct{ call, inputs, want string }{
		{"lazy ask", "{}", `{:answer=>42}`},
		{"stock ask", "{}", `{:peer=>true, :n=>3}`},
		{"stock text", "{}", `"seven"`},
		{"probe look", "{}", `{:own=>[true, true], :neighbour=>[true, ["a", "b"], "1.0"], ` +
			`:agents=>["probe", "neighbour", "rpcutil", "discovery"], :declined=>["no", false, false], ` +
			`:data=>[60, "Debian", false], :validator=>true, :facts=>["4", true], ` +
			`:config=>[:server, "Activemq", 60, "eu"]}`},
		{"probe types", `{:rows => [{:item => :bolt, "n" => 1}], "text" => "a"}`,
			`{:inputs=>[[{:item=>:bolt, "n"=>1}], "a"], ` +
				`:mixed=>{:state=>:running, "state"=>"running", 404=>[1.0, 1180591620717411303424, nil]}, ` +
				`:time=>2023-11-15 00:13:20.25 +0200, :bytes=>"\xFF\x00"}`},
	} {
		g.run(c.call, func(t *testing.T) {
			args := append(append(words("show "+c.call), c.inputs), both...)
			expect(t, f.theirs, args, 0, "old1 0 "+c.want, "new1 0 "+c.want)
		})
	}
	g.run("a site's application", func(t *testing.T) {
		expect(t, f.theirs, append(words("stock"), both...), 0, `old1: item="bolt"`, `new1: item="bolt"`)
	})
	g.run("an agent that needs others to load", func(t *testing.T) {
		expect(t, f.ours, words("rpc heir count -I new1 --json"), 0, `"n":3`)
	})
	g.run("a standard agent", func(t *testing.T) {
		expect(t, f.theirs, []string{"show", "shell", "run", `{:command => "exit 3"}`, "-I", "new1"}, 0, "new1 0 ", ":exitcode=>3")
		expect(t, f.ours, []string{"rpc", "shell", "run", "command=exit 3", "-I", "new1"}, 2, "status 3")
		expect(t, f.theirs, []string{"show", "shell", "start", `{:command => "true"}`, "-I", "new1"}, 0, "new1 0 ")
		expect(t, f.theirs, words("show shell list -I new1"), 0, ":status=>:stopped", `:command=>"true"`)
	})
	g.run("no results", func(t *testing.T) {
		for name, mco := range map[string]func(...string) outcome{"ours": f.ours, "theirs": f.theirs} {
			eventually(t, patience, func() error {
				got := mco(append(words("rpc probe mark --no-results name="+name), both...)...)
				return holds(got.String(), "status 0")
			})
			for _, node := range []string{"old1", "new1"} {
				eventually(t, patience, func() error {
					if read(filepath.Join(f.dir, node, "mark-"+name)) == "" {
						return fmt.Errorf("%s has not run the call of %s", node, name)
					}
					return nil
				})
			}
		}
		expect(t, f.ours, words("rpc probe mark --no-results --queue 1h -I new1"), 1, "needs connector = nats")
	})
	g.run("inactive agents", func(t *testing.T) {
		expect(t, f.ours, words("rpc nomax go word=a -I new1"), 1, "nomax.ddl:3: Input type :string needs a :maxlength")
		expect(t, f.ours, words("inventory new1"), 0, "declined to activate on this node: this host has no tape drive",
			"process.rb:1: cannot load such file -- a_gem_that_is_not_installed; built in: it is not in the agents setting")
	})
}
