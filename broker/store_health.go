package broker

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"example.org/muster/broker/internal/diskspace"
	"example.org/muster/internal/base/retry"
)

const (
	healthInterval = time.Second
	// lagChecks is how many checks in a row must find a copy behind. A busy one is
	// often behind for a moment.
	lagChecks = 3
	// stuckChecks is how many checks a store gets to catch up after its disk was full.
	stuckChecks = 15
	// checkTimeout is how old the last check may be. A check blocks if the disk hangs.
	checkTimeout = 15 * time.Second
	// roomForJobs is more than a batch of replies takes, so the store is reported as
	// short of space before any batch is refused.
	roomForJobs = 1 << 20

	problemAbstaining = "this broker has only part of the store, and waits for the other brokers to return"
	problemRestarting = "the broker is restarting its store"
)

// errStoreStopped marks a fault that lasts until JetStream starts again.
var errStoreStopped = errors.New("the broker's store has stopped, and restarts once its disk can be written")

// storeFault returns what is wrong with this server's own copy of the store. The
// error wraps errStoreStopped if the copy cannot recover while JetStream runs.
func (s *natsServer) storeFault() error {
	if !s.JetStreamEnabled() {
		return errStoreStopped
	}
	faults := s.Healthz(&server.HealthzOptions{Details: true}).Errors
	for _, fault := range faults {
		// nats-server gives these faults no codes.
		permanent := []string{"write error", "apply error", "could not be recovered", "meta layer is not running"}
		if slices.ContainsFunc(permanent, func(text string) bool { return strings.Contains(fault.Error, text) }) {
			return errors.Join(errStoreStopped, errors.New(fault.Error))
		}
	}
	if len(faults) > 0 {
		return errors.New(faults[0].Error)
	}
	return nil
}

// A storeHealth is the result of the latest check of the store.
type storeHealth struct {
	mu      sync.Mutex
	checked time.Time
	problem string
	stopped bool
}

func (h *storeHealth) set(problem string, stopped bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.checked, h.problem, h.stopped = time.Now(), problem, stopped
}

func (h *storeHealth) get() (problem string, stopped bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.checked) > checkTimeout {
		return "the broker's store does not answer; its disk may hang", h.stopped
	}
	return h.problem, h.stopped
}

// storeRunning reports whether this broker's copy of the store still takes writes.
func (b *Broker) storeRunning() bool {
	_, stopped := b.storeHealth.get()
	return !stopped
}

// watchStore checks this broker's copy of the store, and restarts the broker if
// that is the only way to open it again. After a failed write, JetStream takes no
// more writes to the bucket, or stops altogether, even when the disk has recovered.
//
// Unless loginIsOnDisk, it also writes the backup command's login once there is room.
func (b *Broker) watchStore(ctx context.Context, loginIsOnDisk bool) {
	var (
		failedChecks int // In a row, while the disk had room.
		wasFull      bool
		wasShort     bool
		failedAt     time.Time
		restartPause time.Duration
		started      = time.Now()
	)
	for retry.Sleep(ctx, healthInterval) {
		fault, full := b.server.storeFault(), b.space.Own().Full()
		if b.replica.abstaining.Load() {
			return // JetStream was stopped on purpose, until the next restart.
		}
		failedChecks++
		if fault == nil || full {
			failedChecks = 0
		}
		wasFull = full || wasFull && fault != nil
		stopped := errors.Is(fault, errStoreStopped) || wasFull && failedChecks >= stuckChecks
		switch {
		case stopped:
			b.storeHealth.set(errStoreStopped.Error(), true)
		case failedChecks >= lagChecks:
			b.storeHealth.set("this broker's copy of the store is not current: "+fault.Error(), false)
		default:
			b.storeHealth.set("", false)
		}
		short := b.logDiskSpace(wasShort)
		if wasShort && !short {
			// The pauses are for a disk that keeps failing. This cause of failure is gone.
			b.restartPauses.Reset()
			restartPause = 0
		}
		wasShort = short
		if !loginIsOnDisk && !full {
			loginIsOnDisk = b.state.writeLocalLogin(b.localLogin()) == nil
		}

		if !stopped {
			failedAt = time.Time{} // A fault that cleared by itself does not shorten the next pause.
		}
		switch {
		case !stopped && time.Since(started) > longestRestartPause:
			b.restartPauses.Reset()
		case !stopped:
		case failedAt.IsZero():
			failedAt, restartPause = time.Now(), b.restartPauses.Next()
			b.log.Error().Err(fault).Msg("the store has stopped")
		case !full && time.Since(failedAt) >= restartPause:
			b.log.Warn().Msg("restarting the broker to open its store again")
			b.restart()
			return
		}
	}
}

// logDiskSpace logs when a disk gets too full for jobs, and when it has room again.
// wasShort is what the previous call returned.
func (b *Broker) logDiskSpace(wasShort bool) (short bool) {
	err := b.diskProblem()
	switch {
	case err != nil && !wasShort:
		b.log.Error().Err(err).Str("statedir", b.state.dir).Msg("a disk is short of space")
	case err == nil && wasShort:
		b.log.Info().Msg("the disk has room again")
	}
	return err != nil
}

// diskProblem returns an error if this broker's disk has no room for jobs, or if
// another broker's disk makes the cluster refuse them.
func (b *Broker) diskProblem() error {
	own := b.space.Own()
	if own.Room(diskspace.Records) < roomForJobs {
		return &diskspace.NoRoomError{Usage: own, Priority: diskspace.Records, Own: true}
	}
	return b.space.Check(diskspace.Records, roomForJobs)
}

// storeProblem says why jobs, locks or enrolments cannot be stored, or why this
// broker's copy of them cannot be relied on. It is empty if all is well.
func (b *Broker) storeProblem() string {
	if b.replica.abstaining.Load() {
		return problemAbstaining
	}
	if err := b.diskProblem(); err != nil {
		return err.Error()
	}
	if err := b.store.Check(); err != nil {
		return err.Error()
	}
	problem, stopped := b.storeHealth.get()
	if b.cluster != nil && !b.replica.current.Load() && !stopped {
		return "this broker is copying the store from the others"
	}
	return problem
}
