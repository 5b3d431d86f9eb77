package console

import (
	"html"
	"os"
	"regexp"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/consoletest"
	"example.org/muster/internal/testkit/fleettest"
)

// expectShown checks what a page says, whichever characters its HTML escapes.
func expectShown(t *testing.T, page string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(html.UnescapeString(page), text) {
			t.Errorf("%q is not in:\n%s", text, page)
		}
	}
}

// linksIn returns the addresses in some HTML that match a pattern.
func linksIn(page, pattern string) (links []string) {
	for _, match := range regexp.MustCompile(`<a [^>]*href="(`+pattern+`)"`).FindAllStringSubmatch(page, -1) {
		links = append(links, html.UnescapeString(match[1]))
	}
	return links
}

func TestOverviewLeadsToWhatNeedsAttention(t *testing.T) {
	t.Parallel()
	f := newApprovalsFleet(t, "3")
	f.MCO("shell", "run", "--all", "true").Expect(0)
	f.MCO("shell", "run", "--all", "exit 3").Expect(2)
	failed := f.NewestJob()
	proposal := proposeAsBob(f, "shell", "run", "--all", "true")
	dir := t.TempDir()
	f.MCO("cert", "request", "erin", "--dir", dir).Expect(0)
	f.MCO("cert", "issue", "erin", dir+"/erin.csr", "--lifetime", "48h", "--out", dir+"/out").Expect(0)
	c := consoletest.Start(t, f)
	c.Await("/overview/attention/down", "No node is down")
	c.Await("/overview/attention/bundle", "No node is behind")
	c.Await("/overview/attention/failed", "<strong>1</strong>", "/jobs/"+failed)
	c.Await("/overview/attention/proposals", "<strong>1</strong>", "/approvals/"+proposal)
	c.Await("/overview/attention/certificates?all=1", "Certificates: 1", "erin", "caller, expires")
	chart := c.Await("/overview/activity?range=30d", `id="activity-failed">1<`)
	bars := linksIn(chart, `/history[^"]+`)
	expectShown(t, c.Get(bars[len(bars)-1]), "/jobs/"+failed)

	f.Nodes["node2.lab"].Stop()
	c.Await("/overview/attention/down", "<strong>1</strong>", "/nodes/node2.lab", `class="attention down raised"`)
	c.Await("/overview/fleet", `id="nodes-up">2<`, `id="nodes-down">1<`, `<circle class="down"`, `<a class="down"`)
	f.MCO("bundle", "push", writeBundle(t), "--all", "--online").Expect(0)
	c.Await("/overview/attention/bundle", "<strong>1</strong>", "/nodes/node2.lab", "it is down")
}

func TestFactBarsLeadToExactlyTheirNodes(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "5")
	for i, value := range []string{`"a'b\" or role=web -I x"`, `"/.*/"`, `"<b>x</b> & y"`, `""`, `"and"`} {
		f.Append(f.NodeFile(f.Names[i], "facts.yaml"), "odd: "+value)
	}
	f.StartAll()
	c := consoletest.Start(t, f)
	c.Await("/overview/facts", `data-fact="role"`, `data-fact="environment"`)
	charts := c.Await("/overview/facts?facts=odd,+nowhere", "5 values", "Missing on 5 nodes")
	found := map[string]bool{}
	for _, link := range linksIn(charts, `/nodes\?q=[^"]+`) {
		nodes := linksIn(c.Get(link), `/nodes/node\d\.lab`)
		if len(nodes) != 1 {
			t.Fatalf("%s lists %v", link, nodes)
		}
		found[nodes[0]] = true
	}
	if len(found) != 5 || strings.Contains(charts, "<b>") {
		t.Errorf("the bars lead to %v:\n%s", found, charts)
	}
}

func TestLongListIsNotCountedAsOneValue(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "2")
	f.Append(f.NodeFile("node1.lab", "facts.yaml"), "teams: [ops, dev]")
	f.Append(f.NodeFile("node2.lab", "facts.yaml"), "teams: [ops, "+strings.Repeat("x", 200)+"]")
	f.StartAll()
	c := consoletest.Start(t, f)
	expectShown(t, c.Await("/overview/facts?facts=teams", "teams"), "2 values", "Unknown on 1 node: a list or map")
	if links := linksIn(c.Get("/nodes?cols=teams"), `/nodes\?q=[^"]+`); links != nil {
		t.Errorf("a list has a link, which selects no node: %v", links)
	}
}

func TestOverviewOfOperatorMakesNoJob(t *testing.T) {
	t.Parallel()
	f := fleettest.Up(t, "--nodes", "2", "--user", "alice", "--user", "bob")
	f.MCO("rpc", "rpcutil", "inventory").Expect(0)
	before := f.MCO("jobs", "list", "--json").Expect(0).Stdout
	f.User = "bob"
	c := consoletest.Start(t, f)
	cards := regexp.MustCompile(`data-src="(/overview/[^"]+)"`).FindAllStringSubmatch(c.Await("/", "Needs attention"), -1)
	all := ""
	for _, card := range cards {
		all += c.Get(card[1])
	}
	expectShown(t, all, `id="nodes-up">2<`, `id="activity-jobs">0<`, "Only administrators may list them", "Ask the nodes",
		"No node is behind")
	f.User = "alice"
	if after := f.MCO("jobs", "list", "--json").Expect(0).Stdout; after != before {
		t.Errorf("the overview made a job:\n%s", after)
	}
	c.Await("/overview/facts?ask=1", `data-fact="role"`, "The nodes were asked")
}

func TestOverviewOnStockServerIsExplained(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "1")
	f.StartStockServer()
	f.StartNode(f.Names[0])
	fleettest.Eventually(t, "the node answers", func() bool { return f.MCO("ping").Code == 0 })
	c := consoletest.Start(t, f)
	c.Await("/overview/fleet", "This server has no roster")
	for _, path := range []string{"/overview/activity", "/overview/recent", "/history", "/approvals"} {
		c.Await(path, `data-problem="unsupported"`)
	}
	for _, check := range []string{"down", "failed", "proposals", "bundle", "certificates"} {
		expectShown(t, c.Get("/overview/attention/"+check), `class="attention neutral"`)
	}
}

// writeBundle returns a bundle with the policies of newApprovalsFleet.
func writeBundle(t *testing.T) string {
	dir := t.TempDir()
	fleettest.Check(t, os.Mkdir(dir+"/policies", 0o755))
	for name, text := range guardedPolicies() {
		fleettest.Check(t, os.WriteFile(dir+"/policies/"+name, []byte(text), 0o644))
	}
	return dir
}
