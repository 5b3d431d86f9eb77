//go:build chaos && linux

package chaos_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
)

// A kind is a sort of call. A run must have made use of each: see trials.
type kind string

const (
	plain          kind = "plain call"
	guarded        kind = "guarded call"
	printing       kind = "command with output"
	rollout        kind = "rollout"
	queued         kind = "queued call"
	detached       kind = "detached call"
	locked         kind = "locked call"
	playbook       kind = "playbook"
	killedRollout  kind = "killed rollout"
	hungUpRollout  kind = "hung-up rollout"
	hungUpPlaybook kind = "hung-up playbook"
	frozenHolder   kind = "frozen holder of a lock"
	proposed       kind = "approved proposal"
	unapproved     kind = "proposal without approval"
	// A rival asks for the lock of a frozen holder.
	rival kind = "rival for a lock"
	// Faults make these calls.
	onStarvedNode  kind = "command on a starved node"
	overNarrowLink kind = "command over a narrow link"
)

// deckSize is how many consecutive calls have every kind in its share.
const deckSize = 100

// shuffledKinds returns the kinds of deckSize calls.
func shuffledKinds(r *rand.Rand) (deck []kind) {
	for _, share := range []struct {
		kind  kind
		calls int
	}{
		{guarded, 8}, {printing, 8}, {rollout, 8}, {queued, 8}, {detached, 8}, {locked, 10}, {playbook, 3},
		{killedRollout, 2}, {hungUpRollout, 1}, {hungUpPlaybook, 2}, {frozenHolder, 1}, {proposed, 4}, {unapproved, 1},
	} {
		deck = append(deck, slices.Repeat([]kind{share.kind}, share.calls)...)
	}
	deck = append(deck, slices.Repeat([]kind{plain}, deckSize-len(deck))...)
	r.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

// plan generates the nth call of a seed.
func plan(seed uint64, n int, nodes []string) *call {
	deck := shuffledKinds(rand.New(rand.NewPCG(^seed, uint64(n/deckSize))))
	r := rand.New(rand.NewPCG(seed, uint64(n)))
	some := func(count int) (targets []string) {
		for _, i := range r.Perm(len(nodes))[:count] {
			targets = append(targets, nodes[i])
		}
		slices.Sort(targets)
		return targets
	}
	few := some(1 + r.IntN(3))
	// Neighbouring calls compete for two locks. Later calls use new ones, because a crash can
	// leave a lock held for a minute.
	lock := fmt.Sprintf("lock-%d-%d", n/deckSize, r.IntN(2))
	k := deck[n%deckSize]
	c := &call{name: fmt.Sprint("call-", n), signalDelay: r.IntN(300)}
	switch k {
	case guarded:
		c.asRPC("guarded", few)
	case printing:
		lines := 100 + r.IntN(1000)
		if r.IntN(40) == 0 {
			lines = 25_000 // The reply has several frames.
		}
		c.asPrinting(some(1+r.IntN(2)), lines)
	case rollout:
		if r.IntN(3) == 0 {
			c.asRPC("quick", some(6), "--canary", "1", "--concurrency", "2", "--batch-sleep", "0")
		} else {
			c.asRPC("quick", some(4), "--batch", "2", "--batch-sleep", "0")
		}
	case queued:
		c.asQueued(few)
	case detached:
		c.asRPC([]string{"quick", "slow"}[r.IntN(2)], few, "--detach")
	case locked:
		flags := [][]string{nil, {"--detach"}, {"--batch", "1", "--batch-sleep", "0"}}[r.IntN(3)]
		c.asRPC("slow", few, flags...)
		c.underLock(lock)
	case playbook:
		c.asPlaybook(some(2))
		if r.IntN(2) == 0 {
			c.underLock(lock)
		}
	case killedRollout:
		c.asSignalledRollout(some(5), syscall.SIGKILL)
		if r.IntN(4) == 0 {
			c.underLock(lock)
		}
	case hungUpRollout:
		c.asSignalledRollout(some(4), syscall.SIGHUP)
	case hungUpPlaybook:
		c.asPlaybook(some(3))
		c.signal = syscall.SIGHUP
		c.underLock(c.name)
	case proposed, unapproved:
		c.asProposal(few)
	case frozenHolder:
		c.asSignalledRollout(some(4), syscall.SIGSTOP)
		c.underLock(c.name)
	default:
		c.asRPC([]string{"quick", "quick", "quick", "slow"}[r.IntN(4)], few)
	}
	c.kind = k
	return c
}

func (c *call) asRPC(action string, targets []string, flags ...string) {
	c.targets, c.steps, c.lines = targets, []string{onlyStep}, 1
	c.args = append([]string{"rpc", "mark", action, "tag=" + c.tag(onlyStep), "--timeout", "3", "--nodes", "-"}, flags...)
}

func (c *call) asQueued(targets []string) {
	c.asRPC("quick", targets, "--queue", "2h")
	c.kind = queued
}

func (c *call) asPrinting(targets []string, lines int) {
	c.targets, c.steps, c.lines = targets, []string{onlyStep}, lines
	command := fmt.Sprintf(`command=exec "$HOME/print" %s %d`, c.tag(onlyStep), lines)
	c.args = []string{"rpc", "shell", "run", command, "timeout=15", "--nodes", "-"}
}

// asSignalledRollout makes a rollout that takes one target at a time, and stops only for the signal.
func (c *call) asSignalledRollout(targets []string, signal syscall.Signal) {
	c.asRPC("slow", targets, "--batch", "1", "--batch-sleep", "0", "--max-failures", "100%")
	c.signal = signal
}

const playbookText = `version: 1
nodes:
  some: {identities: [%[2]s]}
steps:
  - {name: drain, nodes: some, action: mark.quick, inputs: {tag: %[1]s.drain}, timeout: 3s}
  - {name: work, nodes: some, action: mark.slow, inputs: {tag: %[1]s.work}, timeout: 3s, batch: 1}
always:
  - {name: restore, nodes: some, action: mark.quick, inputs: {tag: %[1]s.restore}, timeout: 3s}
`

func (c *call) asPlaybook(targets []string) {
	c.targets, c.steps, c.lines = targets, []string{"drain", "work", alwaysStep}, 1
	c.playbook = fmt.Sprintf(playbookText, c.name, strings.Join(targets, ", "))
	c.args = []string{"playbook", "run", c.name + ".yaml"}
}

func (c *call) underLock(name string) {
	c.lock, c.args = name, append(c.args, "--lock", name)
}
