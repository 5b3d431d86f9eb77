package transport

import (
	"context"
	"errors"
	"io"
	"time"

	"example.org/muster/internal/wire/protocol"
)

// ErrNoFacts is wrapped by the error of [Broker.Facts] when the nodes must be asked instead.
var ErrNoFacts = errors.New("the roster gives no facts")

// A Broker is what a Muster broker does besides carrying calls. If the connection is lost,
// each method waits for a failover and asks again. It is safe for concurrent use.
type Broker interface {
	BundleStore
	Proposals

	// KeepsJobs reports whether the server stores job records, which a stock NATS server does not.
	KeepsJobs() bool
	// Role returns what the broker lets this caller do. It fails with [ErrNoRoles] on a broker that cannot say.
	Role(ctx context.Context) (protocol.CallerRole, error)
	// Holders lists the certificates that the broker knows. It is for administrators.
	Holders(ctx context.Context) ([]protocol.Holder, error)
	// Nodes returns the roster's answer to a query. It asks no node.
	Nodes(ctx context.Context, q protocol.Query) (protocol.RosterAnswer, error)
	// Facts calls see with what the roster knows of each node in q.Names, and with its index there.
	// It fails with [ErrNoFacts] if the broker gives this caller no facts.
	Facts(ctx context.Context, q protocol.FactsQuery, see func(i int, f protocol.NodeFacts)) error
	// Forget removes down nodes from the roster.
	Forget(ctx context.Context, identities []string) (protocol.Forgotten, error)

	// Jobs lists the newest jobs.
	Jobs(ctx context.Context, q protocol.JobListQuery) ([]protocol.JobSummary, error)
	// History searches the history, and HistoryEntry reads the entry whose id starts with id. They fail
	// with [ErrNoHistory] on a broker that keeps none.
	History(ctx context.Context, q protocol.HistoryQuery) (HistoryPage, error)
	HistoryEntry(ctx context.Context, id string) (HistoryEntry, error)
	Activity(ctx context.Context, q protocol.ActivityQuery) (protocol.Activity, error)
	// Job reads the job whose id starts with id, and verifies its caller's signature.
	Job(ctx context.Context, id string) (*Job, error)
	// JobResults calls see once for each target of the job that has an outcome. With follow,
	// it goes on until no target is running or queued, or until ctx ends.
	JobResults(ctx context.Context, job *Job, follow bool, see func(TargetResult)) error
	// CancelJob withdraws a job's queued requests, and tells its client to stop.
	CancelJob(ctx context.Context, id string) (protocol.JobSummary, error)

	// WriteRun adds to the record of a playbook's run. This method and the next four fail with
	// [ErrNoRuns] on a server that keeps no such records.
	WriteRun(ctx context.Context, w protocol.RunWrite) (protocol.JobState, error)
	// Run reads the run whose id starts with id, and verifies its entries.
	Run(ctx context.Context, id string) (*Run, error)
	// RunSummary returns the broker's summary of a run, whose Run is not nil.
	RunSummary(ctx context.Context, id string) (protocol.JobSummary, error)
	// RunJobs lists a run's jobs.
	RunJobs(ctx context.Context, q protocol.RunJobsQuery) ([]protocol.RunJob, error)
	// CancelRun tells a run's client to stop, and cancels its jobs except those that clean up.
	CancelRun(ctx context.Context, id string) (protocol.JobSummary, error)

	// Upload sends the part of an attachment that the broker does not have yet.
	Upload(ctx context.Context, u Upload) error
	// Lock tries to take the named lock. If another run holds it, the lease is nil, and the
	// state says which run that is.
	Lock(ctx context.Context, name string) (Lease, protocol.LockState, error)
	// ReserveLock keeps a lock for the targets of a detached call until they start.
	ReserveLock(ctx context.Context, r protocol.LockReservation) error
	// FreeLock ends some nodes' holds on a lock.
	FreeLock(ctx context.Context, q protocol.LockFree) (protocol.LockFreed, error)
	// Watch follows the broker's events, also across reconnections, until ctx ends.
	Watch(ctx context.Context, w Watch) error
}

// A Watch says where to begin following events, and what receives them. No function may be nil.
type Watch struct {
	// From is empty to begin with the events that have yet to happen.
	From protocol.Position
	// Ready is called once before See, with the position where the watch began, if there is one.
	Ready func(protocol.Position)
	See   func(protocol.Event)
	Warn  func(string)
}

// ErrNoRoles means that the broker cannot say what role a caller has.
var ErrNoRoles = errors.New("the broker runs an earlier release, which does not tell callers their roles")

// A Job is a stored call whose caller's signature has been verified.
type Job struct {
	// Contents and Targets are what the caller signed.
	protocol.Contents
	Targets []string
	// Run is the id of the run that the caller signed the call for, if any.
	Run string
	// CallerExpired is set if the caller's certificate has expired since Dispatch.Issued. Only
	// the holder of its key vouches for that time.
	CallerExpired bool
	// UnverifiedApprovers are those of Call.Approvers whose approvals do not verify.
	UnverifiedApprovers []string
	// Options is nil unless the record has the ones that the caller signed.
	Options *protocol.JobOptions
	// Summary comes from the broker, and is not signed.
	Summary protocol.JobSummary
	// Requests holds the digests of the record's signed requests. A node that refuses a
	// request without verifying it names that digest in its reply.
	Requests []protocol.Digest
}

// An Upload is a file for the broker to store.
type Upload struct {
	protocol.Attachment
	// Content is nil if the broker is expected to have the whole file already.
	Content io.ReaderAt
	// Job is the id of the call that needs the file.
	Job string
	// Keep is how long that call may need the file at most.
	Keep time.Duration
	// Progress is called with the number of bytes that the broker has. It may be nil.
	Progress func(uploaded int64)
}

// A Lease is a lock that is held, and renewed in the background.
type Lease interface {
	// Ref returns what a call that is made under the lock carries.
	Ref() protocol.LockRef
	// Lost returns a channel that is closed if the lock could not be renewed.
	Lost() <-chan struct{}
	// Release ends the lease. It may be called more than once.
	Release()
}
