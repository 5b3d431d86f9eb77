//go:build linux && browser

package bench_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"example.org/muster/internal/testkit/browsertest"
	"example.org/muster/internal/testkit/consoletest"
	"example.org/muster/internal/testkit/fleettest"
)

// runOnScreen reviews and confirms the call in the form of the screen Run, with no pause for reading.
// It gives the milliseconds until the job's page has been drawn with every outcome.
const runOnScreen = `(async () => {
	const frame = () => new Promise(requestAnimationFrame);
	const find = async (selector) => {
		while (!document.querySelector(selector)) {
			await new Promise((resolve) => document.addEventListener('muster:load', resolve, { once: true }));
		}
		return document.querySelector(selector);
	};
	const start = performance.now();
	document.getElementById('run-review').click();
	(await find('#run-start')).click();
	await find('#job[data-phase=ended]');
	await frame();
	return performance.now() - start;
})()`

func millis(n float64) time.Duration { return time.Duration(n * float64(time.Millisecond)) }

// BenchmarkConsoleCall calls every node from the console and from the shell, in turns.
func BenchmarkConsoleCall(b *testing.B) {
	lab := startConsoleLab(b)
	timed(b, ping(lab.Fleet, "--timeout", "60")())
	var onScreen, inShell []time.Duration
	for range 5 {
		lab.tab.Go("/run?action=rpcutil.ping&all=1")
		lab.tab.Await("#run-count")
		time.Sleep(time.Second) // The broker stores the last call's record.
		inShell = append(inShell, timed(b, lab.Command("mco", "rpc", "rpcutil", "ping")))
		time.Sleep(time.Second)
		onScreen = append(onScreen, millis(browsertest.Eval[float64](lab.tab, runOnScreen)))
		lab.tab.AwaitText("#job-verdict", "all ok")
	}
	const limit = 1.3
	took, baseline := median(onScreen), median(inShell)
	ratio := float64(took) / float64(baseline)
	row(b, fmt.Sprintf("console: a call to %d nodes ends on screen", len(lab.Names)), ms(took),
		"mco rpc: "+ms(baseline), fmt.Sprintf("%.2fx, at most %gx", ratio, limit), ratio <= limit)
	peak := float64(memoryOf(b, lab.console.Process, "VmHWM")) / 1e6
	row(b, "mco ui at its peak, after 5 such calls", fmt.Sprintf("%.1f MB", peak), "", "under 200 MB", peak < 200)
	if os.Getenv("MUSTER_SCREENSHOTS") != "" {
		lab.tab.Screenshots(fmt.Sprintf("job-own-%d", len(lab.Names)))
	}
}

// watchDelays starts to measure how late a timer of 10 ms fires, which is how long a key would wait.
const watchDelays = `
	window.longestDelay = 0;
	let last = performance.now();
	setInterval(() => {
		window.longestDelay = Math.max(window.longestDelay, performance.now() - last - 10);
		last = performance.now();
	}, 10)`

// wholeOutput is the baseline: the milliseconds for which the page is blocked if it shows all the lines.
const wholeOutput = `(() => {
	const pre = document.createElement('pre');
	pre.className = 'output';
	pre.textContent = Array.from({ length: 100000 }, (_, i) => 'node1.lab line ' + i + ' of the output').join('\n');
	const start = performance.now();
	document.getElementById('main').append(pre);
	pre.scrollTop = pre.scrollHeight;
	return performance.now() - start;
})()`

// BenchmarkConsoleOutput follows ten nodes that write 100,000 lines, and then searches and pages them.
func BenchmarkConsoleOutput(b *testing.B) {
	f := fleettest.Up(b, "--nodes", "10", "--agents", "shell")
	tab := browsertest.Open(b, consoletest.Start(b, f), "/run?action=shell.run&q=-I+/lab/")
	const command = `for i in $(seq 0 19); do seq -f "line %g of the output" $((i*500+1)) $((i*500+500)); sleep 0.2; done`
	tab.Type(`[name="in.command"]`, command)
	tab.Click("#run-review")
	tab.Await("#run-start")
	tab.Script(watchDelays)
	tab.Click("#run-start")
	tab.AwaitText("#job-verdict", "all ok")
	tab.Click("#tab-output")
	tab.AwaitText("#job-lines", "of 100,000 lines")
	tab.Click("#lines-first")
	tab.AwaitText("#job-lines", "1–200 of")
	tab.Type("[name=search]", "line 5432 of")
	tab.AwaitText("#job-lines", "of 10 lines")
	delay := millis(browsertest.Eval[float64](tab, "longestDelay"))
	baseline := millis(browsertest.Eval[float64](tab, wholeOutput))
	row(b, "console: longest input delay with 100,000 lines", ms(delay),
		"all of them in the page: "+ms(baseline), "under 200 ms", delay < 200*time.Millisecond)
}
