//go:build chaos && linux

package chaos_test

import (
	"math/rand/v2"
	"os"
	"syscall"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

// A fault breaks one part of the site for a while, and then repairs it.
type fault struct {
	name   string
	inject func(*injector)
}

// faults lists the kinds in the order in which they come. An emptied broker copies the store
// during the faults that follow it, until the next one that strikes a broker.
func faults() []fault {
	return []fault{
		{"node killed", (*injector).killNode},
		{"broker killed", (*injector).killBroker},
		{"link cut", (*injector).cutLink},
		{"broker frozen", func(in *injector) { in.freeze(in.brokers[in.pickBroker(0)].Process) }},
		{"broker's disk full", (*injector).fillBrokerDisk},
		{"node frozen", func(in *injector) { in.freeze(in.Nodes[in.pickNode(0)]) }},
		{"link narrowed", (*injector).narrowLink},
		{"broker emptied", (*injector).emptyBroker},
		{"node starved", (*injector).starveNode},
		{"link stalled", (*injector).stallLink},
		{"node's disk full", (*injector).fillNodeDisk},
	}
}

// An injector injects one fault at a time.
type injector struct {
	*workload
	random *rand.Rand
	counts map[string]int
}

// inject runs the nth fault.
func (in *injector) inject(n int) {
	f := faults()[n%len(faults())]
	began := time.Now()
	f.inject(in)
	in.counts[f.name]++
	in.t.Logf("%s fault %d: %s, for %v", began.Format("15:04:05.000"), n, f.name, time.Since(began).Round(time.Millisecond))
	for _, p := range in.processes() {
		if !p.Running() {
			in.t.Fatalf("after %q a daemon has died: %v", f.name, p.Wait())
		}
	}
}

// hold lets a fault last. That can be up to 6 s, which exceeds a call's timeout and the
// time that brokers wait for a silent member.
func (in *injector) hold() {
	length := time.Duration(in.random.Int64N(int64(time.Second)))
	if in.random.IntN(4) == 0 {
		length *= 6
	}
	time.Sleep(length)
}

// pickNode returns any node but the first few.
func (in *injector) pickNode(spared int) string {
	return in.Names[spared+in.random.IntN(len(in.Names)-spared)]
}

// pickBroker returns the index of any broker but the first few.
func (in *injector) pickBroker(spared int) int {
	in.awaitCopy()
	return spared + in.random.IntN(len(in.brokers)-spared)
}

// pickLink returns a node, and either its link or that of the control host.
func (in *injector) pickLink() (node string, link *fleettest.Link) {
	node = in.pickNode(0)
	if in.random.IntN(4) == 0 {
		return node, in.links[control]
	}
	return node, in.links[node]
}

func (in *injector) freeze(p *fleettest.Process) {
	p.Signal(syscall.SIGSTOP)
	in.hold()
	p.Signal(syscall.SIGCONT)
}

func (in *injector) killNode() {
	node := in.pickNode(1)
	in.Nodes[node].Kill()
	queueing := in.startExtra(func(c *call) { c.asQueued([]string{node}) })
	in.hold()
	<-queueing
	in.startNode(node)
}

// starveNode lets a daemon run only for moments, while commands that print end on it. Each
// pause is longer than a second, which would be a plausible wait for a command's last output.
func (in *injector) starveNode() {
	in.AwaitOnline(in.Names...)
	node := in.pickNode(0)
	for range 8 {
		lines := 500 + in.random.IntN(1500)
		in.startExtra(func(c *call) {
			c.asPrinting([]string{node}, lines)
			c.kind = onStarvedNode
		})
	}
	for range 3 {
		time.Sleep(time.Duration(10+in.random.IntN(40)) * time.Millisecond)
		in.Nodes[node].Signal(syscall.SIGSTOP)
		time.Sleep(1100 * time.Millisecond)
		in.Nodes[node].Signal(syscall.SIGCONT)
	}
}

func (in *injector) killBroker() {
	i := in.pickBroker(1)
	in.brokers[i].Kill()
	in.hold()
	in.startBroker(i)
}

// emptyBroker replaces a broker's disk, as docs/cluster.md describes.
func (in *injector) emptyBroker() {
	in.awaitStore()
	i := in.pickBroker(1)
	b := in.brokers[i]
	b.Kill()
	fleettest.Check(in.t, os.RemoveAll(b.stateDir()))
	b.emptied = true
	in.startBroker(i)
}

func (in *injector) fillBrokerDisk() {
	b := in.brokers[in.pickBroker(0)]
	free := b.disk.fill()
	in.hold()
	free()
}

func (in *injector) fillNodeDisk() {
	free := in.nodeDisk.fill()
	in.hold()
	free()
}

func (in *injector) cutLink() {
	_, link := in.pickLink()
	link.Cut()
	in.hold()
	link.Restore()
}

func (in *injector) stallLink() {
	_, link := in.pickLink()
	directions := []fleettest.Direction{fleettest.Upstream, fleettest.Downstream, fleettest.BothWays}
	link.Stall(directions[in.random.IntN(len(directions))])
	in.hold()
	link.Restore()
}

// narrowLink limits a link to 1 Mbit/s with a round trip of 300 ms, while a large result needs it.
func (in *injector) narrowLink() {
	in.AwaitOnline(in.Names...)
	node, link := in.pickLink()
	link.SetRate(125_000)
	link.SetDelay(150 * time.Millisecond)
	in.startExtra(func(c *call) {
		c.asPrinting([]string{node}, 10_000)
		c.kind = overNarrowLink
	})
	time.Sleep(1500 * time.Millisecond)
	in.hold()
	link.SetRate(0)
	link.SetDelay(0)
}
