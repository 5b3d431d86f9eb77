//go:build browser

package console

import (
	"strings"
	"testing"

	"example.org/muster/internal/testkit/browsertest"
	"example.org/muster/internal/testkit/consoletest"
	"example.org/muster/internal/testkit/fleettest"
)

func TestJobSurvivesBrokerRestartInBrowser(t *testing.T) {
	f := fleettest.Up(t, "--nodes", "6", "--agents", "shell")
	g := newGate(t)
	script := `echo '<img src=x onerror=alert(1)> fetching build 412'; ` + g.wait() + `
		if [ $LC_TEST_NODE = node6.lab ]; then echo 'no space left on device' >&2; exit 1; fi; echo 'deployed build 412'`
	page := failedJob(t, f, script, "--batch", "3", "--reason", "<b>Deploy</b> build 412")
	tab := browsertest.Open(t, consoletest.Start(t, f), page)
	tab.Click("#job-retry")
	tab.AwaitText("#dialog", "Run shell run again on 6 nodes?", "--batch 3")
	tab.Screenshots("job-retry")
	tab.DoubleClick("#dialog [name=confirmed]")
	tab.AwaitText("#job", "Batch 1 of 2", "<img src=x onerror=alert(1)>", "of 3 lines", "<b>Deploy</b>")
	tab.Screenshots("job-live")

	f.Broker.Kill()
	tab.AwaitText("#status", "No broker is connected")
	tab.Reload()
	tab.AwaitText("#job", "Batch 1 of 2")
	f.StartBroker()
	f.AwaitOnline(f.Names...)
	g.open(f)
	tab.AwaitText("#job-verdict", "1 not ok")
	tab.AwaitText("#job-groups", "stderr: no space left on device", "5 nodes", "deployed build 412")
	tab.Screenshots("job-results")
	tab.Click("#tab-output")
	tab.AwaitText("#job-lines", "of 12 lines")
	if n := tab.Count("#job img, #job-call b"); n != 0 {
		t.Errorf("%d elements came from a node's or a caller's text", n)
	}

	tab.Click("#tab-nodes")
	tab.Await("#job-rows")
	tab.Type("[name=search]", "no space")
	tab.AwaitText("#job-filtered", "1 of 6 nodes")
	tab.Click("#target-5 a")
	tab.AwaitText("#job-log mark", "no space")
	tab.Back()
	tab.Await("#job-rows")
}

func TestJobOutputFollowsUntilScrolledInBrowser(t *testing.T) {
	f := fleettest.Up(t, "--nodes", "1", "--agents", "shell")
	first, second := newGate(t), newGate(t)
	page := failedJob(t, f, "seq 1000; "+first.wait()+"; seq 1001 2000; "+second.wait())
	tab := browsertest.Open(t, consoletest.Start(t, f), page)
	tab.Click("#job-retry")
	tab.Click("#dialog [name=confirmed]")
	const log, isAtEnd = "document.getElementById('job-log')", "(l => l.scrollHeight - l.scrollTop - l.clientHeight < 2)"
	tab.AwaitText("#job-lines", "941–1,000 of 1,000 lines, following")
	tab.AwaitTrue(isAtEnd + "(" + log + ")")
	tab.Script(log + ".scrollTop = 500")
	tab.Await("#lines-latest")
	first.open(f)
	tab.AwaitText("#job-lines", "941–1,140 of 2,000 lines")
	tab.AwaitTrue(log + ".scrollTop === 500")
	tab.Click("#lines-latest")
	tab.AwaitText("#job-lines", "1,941–2,000")
	tab.AwaitTrue(isAtEnd + "(" + log + ")")
	tab.Click("#job-kill")
	tab.Click("#dialog [name=confirmed]")
	tab.AwaitText("#job-killed", "stopped on 1 node")
	tab.Screenshots("job-killed")
}

func TestLargeJobIsFollowedAcrossBrokerRestartInBrowser(t *testing.T) {
	f := fleettest.New(t, "--nodes", "50", "--agents", "shell")
	f.StartBroker()
	f.StartShard("1/1")
	f.AwaitOnline(f.Names...)
	g := newGate(t)
	// The first five commands wait, and then fail.
	command := "for n in 1 2 3 4 5; do if mkdir " + string(g) + "/$n 2>/dev/null; then " + g.wait() + "; exit 1; fi; done; echo well"
	id := strings.TrimSpace(f.MCO("shell", "run", "--all", "--detach", command).Expect(0).Stdout)
	tab := browsertest.Open(t, consoletest.Start(t, f), "/jobs/"+id)
	tab.AwaitText("#job-progress", "45 of 50 done")

	f.Broker.Kill()
	tab.AwaitText("#status", "No broker is connected")
	g.open(f)
	f.StartBroker()
	tab.AwaitText("#job-verdict", "5 not ok")
	tab.AwaitGone("#job-problem")
	// A window can become narrow a frame before the map is drawn again.
	const narrowed = `(map => {
		map.style.width = '200px';
		const canvas = map.querySelector('canvas');
		const { left, top, width } = canvas.getBoundingClientRect();
		const cell20 = { clientX: left + 20.5 * width / canvas.columns, clientY: top + 2, bubbles: true };
		canvas.dispatchEvent(new PointerEvent('pointermove', cell20));
		const target = document.getElementById('job-tip').index;
		map.style.width = '';
		map.dispatchEvent(new PointerEvent('pointermove', { bubbles: true }));
		return [Math.round(width), target];
	})(document.getElementById('job-map'))`
	if got := browsertest.Eval[[2]int](tab, narrowed); got[0] > 200 || got[1] != 20 {
		t.Errorf("the map takes %d px of 200, and has target %d in cell 20", got[0], got[1])
	}
	tab.Screenshots("job-map")
	tab.AwaitTrue(`(c => c.getContext('2d').getImageData(8, 8, 1, 1).data[3] > 0)(document.querySelector('#job-map canvas'))`)
	tab.Click("#count-failed")
	tab.AwaitText("#job-filtered", "5 of 50 nodes")
	tab.Click("#job-map canvas")
	tab.AwaitText("#job-node", ".lab")
}
