//go:build unix

package console

import (
	"encoding/json"
	"html"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/consoletest"
	"example.org/muster/internal/testkit/fleettest"
)

const markupFact = `<img src=x onerror=alert(1)> "hi"`

// newFleetWithMarkup writes a lab in which alice is the administrator, and node2.lab has markup in a
// fact and a class.
func newFleetWithMarkup(t *testing.T, nodes string) *fleettest.Fleet {
	f := fleettest.New(t, "--nodes", nodes, "--user", "alice", "--user", "bob")
	f.Append(f.NodeFile("node2.lab", "facts.yaml"), "motd: '"+markupFact+"'", "key: "+strings.Repeat("k", 500)+"END")
	f.Append(f.NodeFile("node2.lab", "classes.txt"), "<b>bold</b>")
	return f
}

// listedNodes returns the numbers of the nodes in the table at an address, in order.
func listedNodes(c *consoletest.Console, address string) string {
	var numbers []string
	for _, match := range regexp.MustCompile(`<tr id="node-node(\d+)`).FindAllStringSubmatch(c.Get(address), -1) {
		numbers = append(numbers, match[1])
	}
	return strings.Join(numbers, " ")
}

func expectPage(t *testing.T, c *consoletest.Console, address string, texts ...string) {
	t.Helper()
	page := c.Get(address)
	if strings.Contains(page, "<img") || strings.Contains(page, "<b>") {
		t.Errorf("%s has a node's text as markup:\n%s", address, page)
	}
	for _, text := range texts {
		if !strings.Contains(html.UnescapeString(page), text) {
			t.Errorf("%s lacks %q:\n%s", address, text, page)
		}
	}
}

func nodesWhere(filter string) string { return "/nodes?q=" + url.QueryEscape(filter) }

// completions returns what the suggestions would make of some text.
func completions(t *testing.T, c *consoletest.Console, text string) string {
	var answer struct{ Suggestions []struct{ Text string } }
	query := url.Values{"q": {text}, "before": {text}}
	fleettest.Check(t, json.Unmarshal([]byte(c.Get("/complete/filter?"+query.Encode())), &answer))
	var texts []string
	for _, s := range answer.Suggestions {
		texts = append(texts, s.Text)
	}
	return strings.Join(texts, "|")
}

func TestNodesAreFilteredSortedAndExported(t *testing.T) {
	t.Parallel()
	f := newFleetWithMarkup(t, "4")
	f.StartAll()
	c := consoletest.Start(t, f)
	c.Await("/nodes", "Run on 4 nodes", "os.release.full")
	f.Nodes["node3.lab"].Stop()
	c.Await("/nodes?state=down", `id="node-node3.lab"`)

	for address, want := range map[string]string{
		"/nodes?state=up":                                   "1 2 4",
		"/nodes?sort=-node&page=9":                          "4 3 2 1",
		"/nodes?sort=state":                                 "3 1 2 4",
		"/nodes?cols=uptime_days&sort=-uptime_days":         "4 3 2 1",
		"/nodes?cols=motd&sort=-motd":                       "2 1 3 4",
		"/nodes?sort=gone":                                  "1 2 3 4",
		nodesWhere("uptime_days>40 and not role=db"):        "3 4",
		nodesWhere("uptime_days>40 -I /[12]/"):              "2",
		nodesWhere("collective('mcollective').member=true"): "1 2 4",
	} {
		if got := listedNodes(c, address); got != want {
			t.Errorf("%s lists %q, want %q", address, got, want)
		}
	}
	expectPage(t, c, "/nodes?cols=motd,key", markupFact, "kkk…")
	expectPage(t, c, nodesWhere("role=wbe"), "No node matches", `did you mean "web"?`)
	expectPage(t, c, nodesWhere("role!=wbe"), "Run on 4 nodes", `did you mean "web"?`)
	expectPage(t, c, nodesWhere("node2"), "-I /node2/")
	expectPage(t, c, nodesWhere("ntp nginx"), "ntp <u>nginx</u>", `column 5: expected "and" or "or"`)

	want := f.MCO("nodes", "--facts", "motd,key", "--sort-by", "-node", "-C", "ntp", "--format", "csv").Stdout
	if got := c.Get("/nodes.csv?q=ntp&cols=motd,key&sort=-node"); got != want || !strings.Contains(got, "END") {
		t.Errorf("the CSV is\n%s\nand that of mco nodes is\n%s", got, want)
	}

	for text, want := range map[string]string{
		"os.rel":          "os.release.full=|os.release.major=",
		"ntp and role=d":  "ntp and role=db ",
		"(not role::d":    "(not role::db ",
		"ntp a":           "ntp and ",
		"ntp -A rpc":      "ntp -A rpcutil ",
		"-I node3":        "-I node3.lab ",
		"-F rol":          "-F role=",
		"ntp -I x --with": "",
	} {
		if got := completions(t, c, text); got != want {
			t.Errorf("%q is completed to %q, want %q", text, got, want)
		}
	}

	choose := func(form url.Values) consoletest.Reply {
		form.Set("once", consoletest.Key(t, c.Get("/nodes")))
		return c.Act("/selections", form)
	}
	ticked := choose(url.Values{"ticked": {"node4.lab node1.lab node2.lab"}})
	listed := choose(url.Values{"listed": {"yes"}, "state": {"up"}})
	if ticked != listed || !strings.HasPrefix(ticked.Redirect, "/run?selection=") {
		t.Errorf("the same nodes gave %+v when ticked, and %+v when listed", ticked, listed)
	}
	if none := choose(url.Values{"listed": {"yes"}, "q": {"role=none"}}); none.Error != "no node is selected" {
		t.Errorf("an empty selection gave %+v", none)
	}
}

func TestNodeShowsFactsClassesAndHistory(t *testing.T) {
	t.Parallel()
	f := newFleetWithMarkup(t, "2")
	f.StartAll()
	f.MCO("rpc", "rpcutil", "ping", "-I", "node2.lab", "--reason", "<b>why</b>").Expect(0)
	c := consoletest.Start(t, f)
	c.Await("/nodes/node2.lab", "os.release.full")
	expectPage(t, c, "/nodes/node2.lab", markupFact, "kkk…", "rpcutil", "uses its own files", "/run?q=-I%20node2.lab")
	expectPage(t, c, "/nodes/node2.lab", "Nodes</a>/<span>node2.lab</span></nav>")
	expectPage(t, c, "/nodes/node2.lab?search=key", "kkkEND")
	if page := c.Get("/nodes/node2.lab?search=RELEASE+full"); strings.Count(page, `<tr><th scope="row">`) != 1 {
		t.Errorf("the search must find one fact:\n%s", page)
	}
	expectPage(t, c, "/nodes/node2.lab?tab=classes", "role::db", "<b>bold</b>")
	c.Await("/nodes/node2.lab?tab=history", "rpcutil ping", "badge ok")
	expectPage(t, c, "/nodes/node2.lab?tab=history", "<b>why</b>")
	expectPage(t, c, "/nodes/node1.lab?tab=history", "No jobs yet")
	expectPage(t, c, "/nodes/"+url.PathEscape("<img src=x>"), "No such node")
	f.Nodes["node2.lab"].Stop()
	c.Await("/nodes/node2.lab", "last known facts", "os.release.full")
}

func TestOpenPagesOfOperatorAskNodesOnce(t *testing.T) {
	t.Parallel()
	f := newFleetWithMarkup(t, "3")
	fleettest.Check(t, os.WriteFile(f.NodeFile("node2.lab", "policies", "rpcutil.policy"), []byte("policy default deny\n"), 0o600))
	f.StartAll()
	f.User = "bob"
	c := consoletest.Start(t, f)
	expectAsked := func(want int) {
		t.Helper()
		log, _ := os.ReadFile(f.NodeFile("node1.lab", "audit.log")) // There is none before the first call.
		ids := map[string]bool{}
		for _, id := range regexp.MustCompile(`"request_id":"\w+"`).FindAllString(string(log), -1) {
			ids[id] = true
		}
		if len(ids) != want {
			t.Fatalf("node1.lab was asked %d times, want %d:\n%s", len(ids), want, log)
		}
	}
	c.Await("/nodes", "Run on 3 nodes", "only to administrators and auditors")
	completions(t, c, "role=")
	expectAsked(0)

	visit := func() {
		expectPage(t, c, "/nodes?cols=role", ">web</a>", "denied: ", "The facts of 1 node are unknown")
		expectPage(t, c, "/nodes/node1.lab", "os.release.full", "under its policy")
	}
	visit()
	expectAsked(2)
	f.Nodes["node3.lab"].Stop()
	c.Await("/nodes?state=down", `id="node-node3.lab"`)
	visit()
	expectAsked(2)
	expectPage(t, c, "/nodes/node2.lab", "facts are unknown", "rpcutil inventory")
	if got := completions(t, c, "role=w"); got != "role=web " {
		t.Errorf("the values that nodes gave are completed to %q", got)
	}

	// The role of node3.lab was read before it went down.
	expectPage(t, c, "/nodes?state=down&cols=role,uptime_days", `title="not connected`, ">unknown</td>")
	expectAsked(3)

	c.Act("/fleet/ask", url.Values{"once": {consoletest.Key(t, c.Get("/nodes"))}})
	expectPage(t, c, "/nodes?cols=role", "not connected")
	expectAsked(4)
	jobs, err := f.Client().Jobs(t.Context(), 10)
	if err != nil || len(jobs) > 0 {
		t.Errorf("looking at nodes left the jobs %v: %v", jobs, err)
	}
}

func TestNodesOfAnotherCollectiveAreListedButNotOfferedToRun(t *testing.T) {
	t.Parallel()
	f := newFleetWithMarkup(t, "2")
	f.Append(f.NodeFile("node2.lab", "server.cfg"), "collectives = eu", "main_collective = eu")
	f.StartBroker()
	f.StartNode("node1.lab")
	f.StartNode("node2.lab")
	c := consoletest.Start(t, f)
	c.Await(nodesWhere("ntp"), "of 2", "Run on 1 node", "Run cannot reach 1 node")
	expectPage(t, c, "/nodes/node2.lab", "Run cannot reach this node", "uses its own files")
}

func TestNodesOnStockServerAreExplained(t *testing.T) {
	t.Parallel()
	f := newFleetWithMarkup(t, "2")
	f.StartStockServer()
	f.StartNode("node1.lab")
	fleettest.Eventually(t, "the node answers", func() bool { return f.MCO("find").Stdout == "node1.lab\n" })
	c := consoletest.Start(t, f)
	c.Await("/nodes?cols=role", "keeps no roster", ">web</a>")
	expectPage(t, c, "/nodes/node1.lab", "os.release.full", "rpcutil", "Bundles need")
	expectPage(t, c, "/nodes/node1.lab?tab=history", "This needs a Muster broker")
	expectPage(t, c, "/nodes/node2.lab", "a node that is down is unknown")
	expectPage(t, c, nodesWhere("role=web"), "Run on 1 node")
}
