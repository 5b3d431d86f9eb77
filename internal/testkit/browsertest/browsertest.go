//go:build browser

// Package browsertest drives the console in Chromium. A test fails if a page logs an error, throws
// one, or violates the content security policy. Selectors are CSS, and every method waits for its
// element.
//
//	f := fleettest.Up(t, "--nodes", "3")
//	tab := browsertest.Open(t, consoletest.Start(t, f), "/nodes")
//	tab.AwaitText("main", "3 nodes")
//	tab.Screenshots("nodes")
package browsertest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"example.org/muster/internal/testkit/consoletest"
	"example.org/muster/internal/testkit/fleettest"
)

const (
	stepTimeout           = time.Minute
	wideWidth, wideHeight = 1440, 900
)

// A Tab is one tab of a Chromium that ends with the test.
type Tab struct {
	t testing.TB
	// Ctx is for chromedp's own functions.
	Ctx context.Context
	// URL is the console's, without a path.
	URL string

	mu       sync.Mutex
	errors   []string
	expected []string
}

// Open starts Chromium, signs in to the console, and shows the page at path.
func Open(t testing.TB, c *consoletest.Console, path string) *Tab {
	t.Helper()
	tab := Launch(t, c.URL)
	tab.Navigate(strings.Replace(c.NextAddress(), "/#", path+"#", 1))
	tab.Await("main[data-address]")
	return tab
}

// Launch starts Chromium with an empty tab. It can resolve no name but localhost and, to the
// loopback address, other.test.
func Launch(t testing.TB, url string) *Tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.NoSandbox, chromedp.DisableGPU, chromedp.WindowSize(wideWidth, wideHeight),
		chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP other.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
	)
	ctx, cancel := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(cancel)
	return newTab(ctx, t, url)
}

// NewTab opens another tab of the same browser, and shows the page at path.
func (b *Tab) NewTab(path string) *Tab {
	b.t.Helper()
	tab := newTab(b.Ctx, b.t, b.URL)
	tab.Go(path)
	return tab
}

func newTab(parent context.Context, t testing.TB, url string) *Tab {
	t.Helper()
	b := &Tab{t: t, URL: url}
	ctx, cancel := chromedp.NewContext(parent, chromedp.WithListener(b.see))
	b.Ctx = ctx
	t.Cleanup(func() {
		b.checkErrors()
		cancel()
	})
	// The first action starts the browser, which then lives as long as that action's context.
	fleettest.Check(t, chromedp.Do(ctx, chromedp.EmulateViewport(wideWidth, wideHeight)))
	return b
}

func (b *Tab) see(event any) {
	var text string
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		text = e.ExceptionDetails.Text
		if thrown := e.ExceptionDetails.Exception; thrown != nil {
			text += " " + thrown.Description
		}
	case *runtime.EventConsoleAPICalled:
		if e.Type == "error" {
			arguments, _ := json.Marshal(e.Args) // They were decoded from JSON.
			text = "console.error: " + string(arguments)
		}
	case *log.EventEntryAdded:
		if e.Entry.Level == "error" {
			text = e.Entry.Text + " " + e.Entry.URL
		}
	}
	if text != "" {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.errors = append(b.errors, text)
	}
}

// AllowErrors lets the page log errors that contain one of the texts, such as "net::ERR_" after
// mco ui has ended.
func (b *Tab) AllowErrors(texts ...string) { b.expected = append(b.expected, texts...) }

// Errors returns the errors that the page has logged.
func (b *Tab) Errors() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.errors)
}

func (b *Tab) checkErrors() {
	for _, logged := range b.Errors() {
		if !slices.ContainsFunc(b.expected, func(text string) bool { return strings.Contains(logged, text) }) {
			b.t.Errorf("the browser logged: %s", logged)
		}
	}
}

// Run runs one of chromedp's actions, and returns its value.
func Run[T any](b *Tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.Ctx, stepTimeout)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	fleettest.Check(b.t, err)
	return value
}

// Eval returns the value of a JavaScript expression, or of the promise that it gives.
func Eval[T any](b *Tab, expression string) T {
	b.t.Helper()
	return Run(b, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Script runs JavaScript statements.
func (b *Tab) Script(statements string) {
	b.t.Helper()
	Eval[bool](b, "(async () => {"+statements+"; return true})()")
}

// AwaitTrue waits until a JavaScript expression is truthy.
func (b *Tab) AwaitTrue(expression string) {
	b.t.Helper()
	met := false
	defer func() {
		if !met {
			b.t.Logf("the page shows:\n%s", Eval[string](b, "location.href + '\\n' + document.body.innerText.slice(0, 4000)"))
		}
	}()
	fleettest.Eventually(b.t, expression, func() bool {
		ctx, cancel := context.WithTimeout(b.Ctx, stepTimeout)
		defer cancel()
		// It fails while a new document loads, and is then tried again.
		met, _ = chromedp.Run(ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		return met
	})
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return string(quoted)
}

func query(selector string) string { return "document.querySelector(" + quote(selector) + ")" }

// Await waits until an element is visible.
func (b *Tab) Await(selector string) {
	b.t.Helper()
	b.AwaitTrue(query(selector) + "?.checkVisibility()")
}

// AwaitGone waits until an element is absent or hidden.
func (b *Tab) AwaitGone(selector string) {
	b.t.Helper()
	b.AwaitTrue("!" + query(selector) + "?.checkVisibility()")
}

// AwaitText waits until an element shows all the texts.
func (b *Tab) AwaitText(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.AwaitTrue(query(selector) + "?.innerText.includes(" + quote(text) + ")")
	}
}

// Text returns what an element shows.
func (b *Tab) Text(selector string) string {
	b.t.Helper()
	b.Await(selector)
	return Eval[string](b, query(selector)+".innerText")
}

// Count returns how many elements match, without waiting.
func (b *Tab) Count(selector string) int {
	b.t.Helper()
	return Eval[int](b, "document.querySelectorAll("+quote(selector)+").length")
}

// Address returns the path and the query in the address bar.
func (b *Tab) Address() string {
	b.t.Helper()
	return Eval[string](b, "location.pathname + location.search")
}

// Navigate loads any URL.
func (b *Tab) Navigate(url string) {
	b.t.Helper()
	Run(b, chromedp.Navigate(url))
}

// Go loads a page of the console anew, as if its address were typed.
func (b *Tab) Go(path string) {
	b.t.Helper()
	b.Navigate(b.URL + path)
	b.Await("main[data-address]")
}

// Reload reloads the page.
func (b *Tab) Reload() {
	b.t.Helper()
	Run(b, chromedp.Reload())
	b.Await("main[data-address]")
}

// Back presses the Back button.
func (b *Tab) Back() {
	b.t.Helper()
	b.Script("history.back()")
}

// Front makes this the tab that is seen. A hidden tab does not update its live regions.
func (b *Tab) Front() {
	b.t.Helper()
	_, err := chromedp.Call(b.Ctx, page.BringToFront, struct{}{})
	fleettest.Check(b.t, err)
}

// Close unloads the page, as closing the tab does. The tab can be used again.
func (b *Tab) Close() {
	b.t.Helper()
	b.Navigate("about:blank")
}

// Click clicks in the middle of an element with the mouse.
func (b *Tab) Click(selector string) {
	b.t.Helper()
	x, y := b.middle(selector)
	Run(b, chromedp.MouseClickXY(x, y))
}

// DoubleClick clicks twice.
func (b *Tab) DoubleClick(selector string) {
	b.t.Helper()
	x, y := b.middle(selector)
	Run(b, chromedp.Steps(chromedp.MouseClickXY(x, y), chromedp.MouseClickXY(x, y, chromedp.ClickCount(2))))
}

func (b *Tab) middle(selector string) (x, y float64) {
	b.t.Helper()
	b.Await(selector)
	point := Eval[[2]float64](b, `(e => {
		e.scrollIntoView({block: 'center', inline: 'nearest'});
		const box = e.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(`+query(selector)+`)`)
	return point[0], point[1]
}

// Type replaces the text of a field by typing.
func (b *Tab) Type(selector, text string) {
	b.t.Helper()
	b.Await(selector)
	b.Script("const e = " + query(selector) + "; e.focus(); e.select()")
	b.Press(text)
}

// Select chooses the option of a select element that has a value.
func (b *Tab) Select(selector, value string) {
	b.t.Helper()
	b.Await(selector)
	b.Script("const e = " + query(selector) + "; e.value = " + quote(value) +
		"; for (const type of ['input', 'change']) e.dispatchEvent(new Event(type, {bubbles: true}))")
}

// Press sends keys to whatever has the focus. Package kb of chromedp names the special ones.
func (b *Tab) Press(keys string) {
	b.t.Helper()
	Run(b, chromedp.KeyEvent(keys))
}

// Screenshots checks that the page fits a narrow window. If MUSTER_SCREENSHOTS names a folder, it
// also saves NAME-wide-light.png, and the same for narrow and dark.
func (b *Tab) Screenshots(name string) {
	b.t.Helper()
	dir := os.Getenv("MUSTER_SCREENSHOTS")
	for _, window := range []struct {
		name          string
		width, height int64
	}{{"narrow", 400, 1000}, {"wide", wideWidth, wideHeight}} {
		Run(b, chromedp.EmulateViewport(window.width, window.height))
		if excess := Eval[int](b, "document.documentElement.scrollWidth - innerWidth"); excess > 0 {
			b.t.Errorf("%s is %d px wider than a %s window", name, excess, window.name)
		}
		if dir == "" {
			continue
		}
		fleettest.Check(b.t, os.MkdirAll(dir, 0o750))
		for _, theme := range []string{"dark", "light"} {
			b.Script("document.documentElement.dataset.theme = " + quote(theme))
			file := filepath.Join(dir, fmt.Sprintf("%s-%s-%s.png", name, window.name, theme))
			fleettest.Check(b.t, os.WriteFile(file, Run(b, chromedp.CaptureScreenshot()), 0o600))
		}
	}
}
