//go:build legacy

package rubyclient

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

// addLibdir copies a site to a folder that only this user controls, and names it in the user's
// configuration.
func addLibdir(t *testing.T, f *fleettest.Fleet, site string) string {
	t.Helper()
	dir := t.TempDir()
	fleettest.Check(t, os.CopyFS(dir, os.DirFS(site)))
	f.Append(f.UserConfig(f.User), "libdir = "+dir)
	return dir
}

func TestAnApplication(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "2")
	addLibdir(t, f, "testdata/site")
	f.Append(f.UserConfig(f.User), "plugin.greet.prefix = Dear")

	f.MCO(strings.Fields("greet Ann -w hi --tag a --tag b --no-loud --reason ! -F hostname=node2")...).Expect(0,
		`Dear {"loud":false,"name":"Ann","reason":"!","tag":["a","b"],"times":1,"word":"hi"}`,
		"Summary of Value:\n\n   node2 = 1", "Finished processing 1 / 1 hosts")
	f.MCO("greet", "Ann", "-w", "hi", "-I", "node1.lab", "-I", "gone.lab", "-j").Expect(2, `"sender":"node1.lab"`)
	f.MCO("greet", "Ann", "-w", "hi", "-I", "gone.lab").Expect(3, "gone.lab: down")
	f.MCO("greet", "Ann", "-w", "hi", "-C", "none").Expect(1, "No request sent")
	f.MCO("greet", "Ann").Expect(1, "The word option is mandatory")
	f.MCO("greet", "-w", "a b").Expect(1, "it must be one word")
	f.MCO("greet", "-w", "hi").Expect(1, "name somebody")

	f.MCO("help").Expect(0, "This site's applications", "Greets the nodes")
	f.MCO("help", "greet").Expect(0, "Usage: mco greet --word WORD NAME", "What to say", "--with-fact")
	f.MCO("__complete", "gre").Expect(0, "greet\tGreets the nodes")
	f.MCO("completion", "--list-applications").Expect(0, "greet\n")
	f.MCO("gret").Expect(1, `unknown command "gret"`, `"greet"`)
	f.MCO("ping").Expect(0, "node1.lab")

	// The flag wins over MCO_CONFIG, which names a file without the libdir.
	configFile := f.UserConfig(f.User)
	f.User = "other"
	f.Append(f.UserConfig(f.User), "color = 0")
	f.MCO("greet").Expect(1, "unknown command")
	f.MCO("greet", "Ann", "-w", "hi", "-c", configFile).Expect(0, "2 / 2 hosts")
}

func TestCodeThatOthersCanChangeIsNotLoaded(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1")
	dir := addLibdir(t, f, "testdata/site")
	for _, name := range []string{"mcollective/application/greet.rb", "mcollective/util", "."} {
		path := filepath.Join(dir, name)
		fleettest.Check(t, os.Chmod(path, 0o757))
		f.MCO("greet", "--help").Expect(1, "is not loaded", "anyone may write")
		fleettest.Check(t, os.Chmod(path, 0o755))
	}
	f.MCO("greet", "--help").Expect(0, "What to say")

	fleettest.Check(t, os.Chmod(filepath.Join(dir, "mcollective/util"), 0o757))
	helper := script(t, `rpcclient("rpcutil"); require "mcollective/util/greeting"`)
	f.MCO("ruby", helper).Expect(1, "no Ruby code is loaded from", "LoadError")
}

func TestASitesOwnAgentAndApplication(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1")
	dir, node := addLibdir(t, f, "../legacy/testdata/site"), f.Names[0]
	f.Append(f.NodeFile(node, "server.cfg"), "libdir = "+dir)
	f.Append(f.NodeFile(node, "policies", "stock.policy"), "policy default allow")
	f.StartAll()
	fleettest.Eventually(t, "the agent is active", func() bool {
		return strings.Contains(f.MCO("find", "-A", "stock").Stdout, node)
	})

	f.MCO("stock", "--all").Expect(0, node+`: item="bolt"`)
	f.MCO("stock").Expect(1, "there is no filter")
	summaries := `stock = rpcclient("stock")
		%w[tiny total].each { |action| stock.send(action); printrpcstats :summarize => true }
		printrpc stock.text`
	f.MCO("ruby", script(t, summaries), "--all").Expect(0, "mean 0.000400 s", "biggest 7", "\n\t\"seven\"\n")
}
