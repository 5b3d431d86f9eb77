//go:build linux && browser

package bench_test

import (
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"example.org/muster/internal/testkit/browsertest"
	"example.org/muster/internal/testkit/consoletest"
	"example.org/muster/internal/testkit/fleettest"
)

// A consoleLab is a large lab with mco ui, and a browser that has signed in to it.
type consoleLab struct {
	*fleettest.Fleet
	console *consoletest.Console
	tab     *browsertest.Tab
}

// startConsoleLab starts 10,000 nodes, or as many as MUSTER_CONSOLE_NODES says.
func startConsoleLab(b *testing.B) consoleLab {
	f := writeLab(b, fleetSize(b, "MUSTER_CONSOLE_NODES", 10000, 10))
	f.StartBroker()
	startNodes(b, f)
	f.AwaitOnline(f.Names...)
	c := consoletest.Start(b, f)
	// This page loads nothing, so the first of each screen's rounds finds the console's caches empty.
	return consoleLab{f, c, browsertest.Open(b, c, "/nowhere")}
}

// BenchmarkConsole saves pictures of its pages if MUSTER_SCREENSHOTS names a folder.
func BenchmarkConsole(b *testing.B) {
	lab := startConsoleLab(b)
	timed(b, ping(lab.Fleet, "--timeout", "60")())
	all := strconv.Itoa(len(lab.Names))
	if n := len(lab.Names); n >= 1000 {
		all = fmt.Sprintf("%d,%03d", n/1000, n%1000)
	}
	for _, page := range []struct{ name, path, text string }{
		{"overview", "/", all},
		{"nodes", "/nodes", "of " + all},
		{"nodes-sorted", "/nodes?q=ntp&cols=role,rack,uptime_days&sort=-uptime_days&page=2", "of " + all},
		{"node", "/nodes/" + lab.Names[0], "site_fact_number_014"},
		{"run", "/run", "rpcutil"},
		{"history", "/history", "ping"},
		{"approvals", "/approvals", "Approvals"},
		{"job", "/jobs/" + lab.NewestJob(), all + " nodes"},
	} {
		lab.measurePage(b, page.name, page.path, page.text)
	}

	peak := float64(memoryOf(b, lab.console.Process, "VmHWM")) / 1e6
	row(b, fmt.Sprintf("mco ui at its peak, %d nodes", len(lab.Names)), fmt.Sprintf("%.1f MB", peak), "", "under 200 MB", peak < 200)
}

// pageCost waits until the page shows a text and has been drawn, and says what that took. The
// size includes the cards that load later. The browser gives no size for a cached file, so the
// static files are fetched again for theirs.
const pageCost = `(async (text) => {
	const main = () => document.querySelector('main[data-address]');
	const frame = () => new Promise(requestAnimationFrame);
	while (!main()?.textContent.includes(text) && performance.now() < 20000) await frame();
	await frame();
	const cost = {Millis: performance.now(), Shown: main()?.textContent.includes(text) && !main().problem, Bytes: 0};
	while (document.querySelector('main [aria-label=Loading]') && performance.now() < 20000) await frame();
	const entries = ['navigation', 'resource'].flatMap((type) => performance.getEntriesByType(type));
	for (const {name, transferSize} of entries) {
		cost.Bytes += name.includes('/static/') ? (await (await fetch(name)).blob()).size : transferSize;
	}
	return cost;
})`

// measurePage loads a page five times, as if its address were typed. The slowest load must meet the goal.
func (lab consoleLab) measurePage(b *testing.B, name, path, text string) {
	var times []time.Duration
	size := 0
	for range 5 {
		lab.tab.Navigate(lab.tab.URL + path)
		cost := browsertest.Eval[struct {
			Millis float64
			Bytes  int
			Shown  bool
		}](lab.tab, fmt.Sprintf("%s(%q)", pageCost, text))
		if !cost.Shown {
			b.Errorf("%s does not show %q:\n%.1000s", path, text, lab.tab.Text("main"))
			return
		}
		times = append(times, time.Duration(cost.Millis*float64(time.Millisecond)))
		size = max(size, cost.Bytes)
	}
	usual := median(times) // It sorts them.
	slowest := times[len(times)-1]
	work := fmt.Sprintf("console, %d nodes: %s", len(lab.Names), name)
	row(b, work+" is usable", ms(slowest), "the slowest of 5; median: "+ms(usual), "within 1 s", slowest <= time.Second)
	row(b, work+" loads", fmt.Sprintf("%.0f KB", float64(size)/1e3), "", "under 500 KB", size < 500e3)
	if os.Getenv("MUSTER_SCREENSHOTS") != "" {
		lab.tab.Screenshots(fmt.Sprintf("%s-%d", name, len(lab.Names)))
	}
}
