//go:build browser

package console

import (
	"testing"

	"github.com/chromedp/chromedp/kb"

	"example.org/muster/internal/testkit/browsertest"
	"example.org/muster/internal/testkit/consoletest"
)

func TestNodesInBrowser(t *testing.T) {
	f := newFleetWithMarkup(t, "8")
	f.StartAll()
	f.MCO("rpc", "rpcutil", "ping", "--reason", "<b>Check</b> before the release").Expect(0)
	tab := browsertest.Open(t, consoletest.Start(t, f), "/nodes")
	tab.AwaitText("#nodes", "Run on 8 nodes")

	// A tick and the focus outlast a live update.
	tab.Click(`[data-tick][value="node2.lab"]`)
	f.Nodes["node3.lab"].Stop()
	tab.AwaitText(`[id="node-node3.lab"]`, "down")
	tab.AwaitTrue(`document.activeElement.value === 'node2.lab' && document.activeElement.checked`)
	tab.Screenshots("nodes")

	tab.Type("#filter", "rol")
	tab.AwaitText("#filter-options", "role::db")
	tab.Press(kb.Tab)
	tab.AwaitText("#filter-options", "cache", "nodes")
	tab.Screenshots("nodes-completion")
	tab.Press("w")
	tab.AwaitTrue(`document.querySelectorAll('#filter-options li').length === 1`)
	tab.Press(kb.ArrowDown + kb.Tab)
	tab.AwaitText("#filterbox", "Matches")
	tab.Press(kb.Enter)
	tab.AwaitGone(`[id="node-node2.lab"]`)
	tab.AwaitText("#ticked", "1 selected, 1 not on this page")
	tab.Click(`[data-tick][value="node1.lab"]`)
	tab.Reload()
	tab.AwaitText("#ticked", "2 selected")

	tab.Type("#filter", "role=web nginx and ntp")
	tab.AwaitText(".filterbox-marks u", "nginx")
	tab.Press(kb.Enter)
	tab.Await("#nodes-malformed")
	tab.AwaitText("#filter-error", `column 10: expected "and" or "or"`)
	tab.Screenshots("nodes-error")
	tab.Type("#filter", "role=wbe"+kb.Enter)
	tab.AwaitText("#nodes", `did you mean "web"?`)
	tab.Screenshots("nodes-none")
	tab.Click("#nodes .state .button")

	tab.AwaitText("#nodes", "Run on 8 nodes")
	tab.Type("#add-column", "mot")
	tab.AwaitTrue(`document.querySelectorAll('#column-options li').length === 1`)
	tab.Press(kb.ArrowDown + kb.Tab)
	tab.AwaitText(`[id="node-node2.lab"]`, markupFact)
	tab.Click("#ticked .primary")
	tab.AwaitTrue(`location.search.startsWith('?selection=')`)
	tab.AwaitText("main", "rpcutil")
	tab.Back()

	tab.Click(`[id="node-node2.lab"] th a`)
	tab.AwaitText(".facts-table", markupFact)
	tab.Screenshots("node")
	tab.Type("[name=search]", "release")
	tab.AwaitTrue(`document.querySelectorAll('.facts-table tr').length === 3`)
	tab.Click(`.tabs a[href$=classes]`)
	tab.AwaitText("#node", "<b>bold</b>")
	tab.Click(`.tabs a[href$=history]`)
	tab.AwaitText(".history-table", "<b>Check</b>")
	f.MCO("rpc", "rpcutil", "get_fact", "fact=role", "-I", "node2.lab").Expect(0)
	tab.AwaitText(".history-table", "get_fact")
	tab.Screenshots("node-history")
}
