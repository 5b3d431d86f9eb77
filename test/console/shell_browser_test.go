//go:build browser

package console

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"example.org/muster/internal/testkit/browsertest"
	"example.org/muster/internal/testkit/consoletest"
	"example.org/muster/internal/testkit/fleettest"
)

func TestShellInBrowser(t *testing.T) {
	f := fleettest.Up(t, "--nodes", "1")
	tab := browsertest.Open(t, consoletest.Start(t, f), "/nowhere")
	tab.AwaitText("main", "Not found")
	tab.AwaitText("#status", "operator", "administrator")
	tab.AwaitTrue("location.hash === '' && document.cookie === ''")

	tab.Press(kb.Tab)
	tab.AwaitText(":focus", "Skip to the content")
	tab.Press("?")
	tab.AwaitText("dialog[open]", "Keyboard shortcuts")
	tab.Screenshots("shortcuts")
	tab.Press(kb.Escape)
	tab.AwaitGone("dialog[open]")
	tab.Press("gh")
	tab.Await(`main[data-address="/history"]`)
	tab.AwaitText("#nav [aria-current]", "History")
	tab.Back()
	tab.Await(`main[data-address="/nowhere"]`)

	tab.Click("#theme")
	tab.Reload()
	tab.AwaitTrue("getComputedStyle(document.body).colorScheme === 'dark'")

	// An update keeps what the user is doing.
	kept := browsertest.Eval[string](tab, `(() => {
		const parse = (html) => Object.assign(document.createElement('div'), {innerHTML: html});
		const old = parse('<p id="a">a</p><details id="d"><summary>1</summary></details><input id="i">');
		document.querySelector('main').append(old);
		old.querySelector('details').open = true;
		Object.assign(old.querySelector('input'), {value: 'typed'}).focus();
		muster.morph(old, parse('<b>new</b><input id="i"><details id="d"><summary>2</summary></details>'));
		return [old.textContent, old.querySelector('details').open, document.activeElement.value].join();
	})()`)
	if kept != "new2,true,typed" {
		t.Errorf("after an update: %s", kept)
	}

	// This shows that the policy is in force, and that these tests would see a violation.
	tab.AllowErrors("Content Security Policy")
	tab.Script(`document.body.insertAdjacentHTML('beforeend', '<b id="x" onclick="window.ran = true"></b>'); x.click()`)
	fleettest.Eventually(t, "the violation is logged", func() bool { return len(tab.Errors()) > 0 })
	tab.AwaitTrue("!window.ran")
}

func TestStrangersInBrowser(t *testing.T) {
	ui := consoletest.Start(t, fleettest.Up(t, "--nodes", "1"))
	tab := browsertest.Launch(t, ui.URL)
	tab.AllowErrors("status of 401", "status of 403", "status of 421", "CORS", "net::ERR_", "Opener-Policy")
	tab.Navigate(ui.URL + "/nodes")
	tab.AwaitText("main", "Sign in from your terminal")
	tab.Screenshots("signed-out")

	used := strings.TrimSpace(strings.Split(ui.Stdout(), "\n")[0])
	tab.Navigate(used)
	tab.AwaitText("main", "Sign in from your terminal")
	tab.Navigate(strings.Replace(ui.URL, "127.0.0.1", "other.test", 1))
	tab.AwaitText("body", "only at localhost")

	// Another port of this host is refused, even in a browser that is signed in and with the secret.
	tab.Navigate(ui.NextAddress())
	tab.AwaitText("#status", "operator")
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(r.Cookies()) > 0 {
			t.Errorf("another port got the cookies %v", r.Cookies())
		}
		fmt.Fprintf(w, `<!doctype html><form method="post" action="%s/status"><button>Send</button></form>`, ui.URL)
	}))
	defer other.Close()
	tab.Navigate(other.URL)
	got := browsertest.Eval[string](tab, fmt.Sprintf(
		`fetch(%q, {headers: {Authorization: %q}}).then((r) => r.text(), () => 'refused ' + localStorage.length)`,
		ui.URL+"/status", "Bearer "+ui.Secret))
	if got != "refused 0" {
		t.Errorf("another origin read %q", got)
	}
	tab.Click("button")
	tab.AwaitText("body", "refuses requests from other origins")
}

func TestADownloadIsNeverAPageInBrowser(t *testing.T) {
	f := fleettest.Up(t, "--nodes", "1", "--agents", "shell")
	f.MCO("rpc", "shell", "run", "command=echo '<b id=from-node>x</b>'", "--all").Expect(0)
	ui := consoletest.Start(t, f)
	job := "/jobs/" + f.NewestJob()
	ui.Await(job, "from-node")
	output := job + "/output?node=" + f.Names[0]
	if text := ui.Get(output); !strings.Contains(text, "<b id=from-node>") {
		t.Fatalf("the download is %q", text)
	}
	tab := browsertest.Open(t, ui, output)
	if tab.Count("#from-node") > 0 {
		t.Fatal("a node's output became an element")
	}
	tab.AwaitText("main", "no page at this address")
	for _, path := range []string{"/nodes.csv", "/complete/filter", "/events"} {
		tab.Navigate(ui.URL + path)
		tab.AwaitText("main", "no page at this address")
	}
}

func TestTenTabsRecoverInBrowser(t *testing.T) {
	f := fleettest.Up(t, "--nodes", "1")
	ui := consoletest.Start(t, f)
	tabs := []*browsertest.Tab{browsertest.Open(t, ui, "/nowhere")}
	for len(tabs) < 10 {
		tabs = append(tabs, tabs[0].NewTab("/nowhere"))
	}
	for _, tab := range tabs {
		tab.AllowErrors("net::ERR_", "status of 401")
	}
	last := tabs[9]
	last.Front()
	f.Broker.Stop()
	last.AwaitText("#status", "No broker is connected")
	last.Go("/nodes/" + f.Names[0])
	last.Await("[data-problem=lost]")
	last.Screenshots("broker-lost")

	tabs[0].Close() // It has been reading the stream for all of them.
	f.StartBroker()
	last.AwaitGone("#status .banner")
	last.AwaitText("main h1", f.Names[0])

	ui.Stop()
	last.AwaitText("#gone", "The console does not answer")
	last.Await("#gone")
	ui = consoletest.Start(t, f, "--port", ui.URL[strings.LastIndex(ui.URL, ":")+1:])
	last.AwaitText("main", "Sign in from your terminal")
	tabs[0].Navigate(ui.NextAddress())
	last.Front()
	last.AwaitText("#status", "operator")
	last.AwaitText("main h1", f.Names[0])
}
