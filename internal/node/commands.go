package node

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"time"

	"example.org/muster/internal/agent/supervisor"
	"example.org/muster/internal/node/journal"
	"example.org/muster/internal/wire/protocol"
)

const (
	// commandPoll is how often the node looks whether a command that was left running has ended.
	commandPoll = 250 * time.Millisecond
	// The holds of such a command are renewed at holdRenewal, for holdLength. The difference
	// allows for a restart of the daemon or of a broker.
	holdRenewal = time.Minute
	holdLength  = 10 * time.Minute

	holdsFile    = "holds.json"
	holdsVersion = 1
)

// commandHolds names the holds that last until a command has ended. They are stored beside
// the command, because the journal forgets a request once it has been answered.
type commandHolds struct {
	Version int                `json:"version"`
	Call    string             `json:"call"`
	Locks   []protocol.LockRef `json:"locks"`
}

// command returns the directory of the supervised command that a request may have.
func (n *Node) command(key journal.Key) supervisor.Job {
	return supervisor.Job(filepath.Join(n.commandsDir, string(key)))
}

// adoptCommand looks after the command of a request whose action no longer waits for it. It
// keeps the holds until the command has ended, and then removes its directory. It returns
// false, and does nothing, if no command is running.
func (n *Node) adoptCommand(job supervisor.Job, holds commandHolds) bool {
	if !job.Busy() {
		return false
	}
	if n.link == nil {
		holds.Locks = nil
	}
	if len(holds.Locks) > 0 {
		holds.Version = holdsVersion
		encoded, _ := json.Marshal(holds) // Its fields always encode.
		// Without the file, the holds expire after a restart. A crash of the host ends the command.
		_ = os.WriteFile(filepath.Join(string(job), holdsFile), encoded, 0o600)
	}
	n.background.Go(func() {
		var renewed time.Time
		for job.Busy() {
			if time.Since(renewed) >= holdRenewal && n.renewHolds(holds) {
				renewed = time.Now()
			}
			select {
			case <-n.ctx.Done():
				return
			case <-time.After(commandPoll):
			}
		}
		<-n.dropHolds(holds.Locks, holds.Call, false)
		if n.ctx.Err() == nil {
			n.removeCommand(job)
		}
	})
	return true
}

// renewHolds reports whether a broker answered for every lock.
func (n *Node) renewHolds(holds commandHolds) (answered bool) {
	ctx, cancel := context.WithTimeout(n.ctx, lockConfirmTimeout)
	defer cancel()
	for _, lock := range holds.Locks {
		hold := protocol.LockHold{LockRef: lock, Call: holds.Call, For: holdLength.Milliseconds()}
		if _, err := askUntilAnswered(ctx, n.link, protocol.OpLockHold, hold); err != nil && ctx.Err() == nil {
			n.log.Warn().Err(err).Str("lock", lock.Name).Msg("cannot keep a lock for a command that is still running")
		}
	}
	return ctx.Err() == nil
}

// removeCommand is called once a request's result is in the journal.
func (n *Node) removeCommand(job supervisor.Job) {
	if err := job.Remove(); err != nil {
		n.log.Warn().Err(err).Msg("cannot remove a command's files")
	}
}

// adoptAnsweredCommands handles the commands whose requests an earlier run of the daemon has closed.
func (n *Node) adoptAnsweredCommands(unfinished []journal.Entry) {
	entries, _ := os.ReadDir(n.commandsDir) // There is no directory until a command has run.
	for _, entry := range entries {
		key := journal.Key(entry.Name())
		if slices.ContainsFunc(unfinished, func(e journal.Entry) bool { return e.Key == key }) {
			continue
		}
		job := n.command(key)
		var holds commandHolds
		encoded, _ := os.ReadFile(filepath.Join(string(job), holdsFile)) // Most commands have no holds.
		if json.Unmarshal(encoded, &holds) != nil || holds.Version > holdsVersion || n.link == nil {
			holds = commandHolds{}
		}
		if !n.adoptCommand(job, holds) {
			n.dropHolds(holds.Locks, holds.Call, false)
			n.removeCommand(job)
		}
	}
}

// outputAfterGap says where the live output of a request's command goes on, if the daemon died
// without recording how much it had sent. It returns nil for a request that has no command.
func (n *Node) outputAfterGap(key journal.Key, resumes uint16) *journal.SentOutput {
	stdout, err := os.Stat(n.command(key).Path(supervisor.Stdout))
	if err != nil {
		return nil
	}
	stderr, err := os.Stat(n.command(key).Path(supervisor.Stderr))
	if err != nil {
		return nil
	}
	// The limit on live output keeps one run of the daemon from sending this many frames.
	const framesPerRun = 1 << 17
	return &journal.SentOutput{
		Frames: seqAfterGap + uint32(min(resumes, seqAfterGap/framesPerRun))*framesPerRun,
		Cost:   int(stdout.Size() + stderr.Size()), Stdout: int(stdout.Size()), Stderr: int(stderr.Size()),
	}
}
