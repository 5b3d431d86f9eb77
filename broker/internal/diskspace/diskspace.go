// Package diskspace decides which writes the brokers' disks have room for.
//
// Each kind of data stops before the disk is full, and leaves room for the kinds
// that matter more: files leave room for jobs, and jobs leave room for locks,
// revocations and enrolment.
package diskspace

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/disk"
)

// A Priority says how much of a disk a kind of data may use.
type Priority int

const (
	// Records are jobs, their replies and the roster.
	Records Priority = iota
	// Essential is for small values that may use the last of the disk, such as locks.
	Essential
	// Files are attachments.
	Files
)

const (
	mib = 1 << 20
	// lastBytes is never used, because a write that fails stops its bucket.
	lastBytes = mib / 4
	// roomToStart is what JetStream needs to open a store safely.
	roomToStart = 2 * mib
	// raftLogSize is how large a bucket's log in a cluster gets before it is
	// compacted. The log holds a second copy of recent writes.
	raftLogSize = 12 * mib
	// reportLifetime is how long another broker's report on its disk counts.
	reportLifetime = 5 * time.Second
)

// Usage describes one disk, in bytes.
type Usage struct {
	Size int64 `json:"size"`
	Free int64 `json:"free"`
}

// Full reports whether the disk has too little room to start a store on it.
func (u Usage) Full() bool { return u.Free < roomToStart }

// Room returns how many bytes of a priority the disk can take. It may be negative.
func (u Usage) Room(p Priority) int64 { return u.Free - u.kept(p) }

// kept returns the bytes that data of a priority must leave free.
func (u Usage) kept(p Priority) int64 {
	forEssentials := min(max(u.Size/8, 2*roomToStart), 64*mib)
	switch p {
	case Essential:
		return lastBytes
	case Files:
		return forEssentials + min(u.Size/8, 256*mib)
	default:
		return forEssentials
	}
}

// overrun reports whether most of the room for essentials has gone, which records
// and files cannot cause.
func (u Usage) overrun() bool { return u.Free < u.kept(Records)/4 }

// A Guard admits one broker's writes. It is safe for concurrent use.
type Guard struct {
	dir     string
	members int

	mu sync.Mutex
	// finished counts the bytes of all writes that have ended, and pending those of
	// the writes that are under way.
	finished, pending int64
	peers             map[string]report
}

// A report is another broker's latest measurement.
type report struct {
	Usage
	received time.Time
	finished int64 // The guard's count when the report came.
}

// NewGuard returns the guard of a broker that keeps its state in dir. members is
// the number of brokers that store each write.
func NewGuard(dir string, members int) *Guard {
	return &Guard{dir: dir, members: members, peers: map[string]report{}}
}

// Own measures this broker's disk. A disk that gives no size counts as unlimited.
func (g *Guard) Own() Usage {
	measured, err := disk.Usage(g.dir)
	if err != nil || measured.Total == 0 {
		return Usage{Size: math.MaxInt64 / 2, Free: math.MaxInt64 / 2}
	}
	return Usage{Size: int64(measured.Total), Free: int64(measured.Free)} //nolint:gosec // No disk has 8 EiB.
}

// Report records another broker's measurement of its own disk.
func (g *Guard) Report(broker string, u Usage) {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.peers, func(_ string, r report) bool { return time.Since(r.received) > reportLifetime })
	g.peers[broker] = report{u, time.Now(), g.finished}
}

// Admit returns a *NoRoomError unless the disks have room for a write. Otherwise
// the caller must call done once the write has ended.
func (g *Guard) Admit(p Priority, size int64) (done func(), err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.check(p, size); err != nil {
		return nil, err
	}
	g.pending += size
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.pending -= size
		g.finished += size
	}, nil
}

// Check returns a *NoRoomError unless the disks have room for size more bytes,
// which may come in many writes.
func (g *Guard) Check(p Priority, size int64) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.check(p, size)
}

func (g *Guard) check(p Priority, size int64) error {
	if p == Essential && g.members > 1 {
		return nil // The write needs only a majority of the disks.
	}
	type candidate struct {
		Usage
		own bool
	}
	disks := []candidate{{g.Own(), true}}
	for _, r := range g.peers {
		if time.Since(r.received) <= reportLifetime {
			r.Free -= g.cost(g.finished - r.finished)
			disks = append(disks, candidate{r.Usage, false})
		}
	}
	slices.SortFunc(disks, func(a, b candidate) int { return cmp.Compare(a.Room(p), b.Room(p)) })
	// A disk that something else has filled is a lost broker, and a cluster carries
	// on without it.
	for p == Records && len(disks) > g.members/2+1 && disks[0].overrun() {
		disks = disks[1:]
	}
	tightest := disks[0]
	if g.cost(g.pending+size) <= tightest.Room(p) {
		return nil
	}
	return &NoRoomError{Usage: tightest.Usage, Priority: p, Own: tightest.own}
}

// cost returns the most that writing size bytes takes on a disk.
func (g *Guard) cost(size int64) int64 {
	if g.members > 1 {
		return size + min(size, raftLogSize)
	}
	return size
}

// A NoRoomError describes the disk that has no room for a write.
type NoRoomError struct {
	Usage
	Priority Priority
	// Own is false if the disk is another broker's.
	Own bool
}

func (e *NoRoomError) Error() string {
	whose := "another broker's disk"
	if e.Own {
		whose = "the broker's disk"
	}
	free, kept := Format(max(e.Free, 0)), Format(e.kept(e.Priority))
	switch e.Priority {
	case Essential:
		return fmt.Sprintf("%s is full, with %s free", whose, free)
	case Files:
		return fmt.Sprintf("%s has %s free, and files must leave %s for jobs, locks and revocations", whose, free, kept)
	default:
		return fmt.Sprintf("%s has %s free, and jobs must leave %s for locks and revocations", whose, free, kept)
	}
}

// Format returns a number of bytes as text for a message.
func Format(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/mib) }
