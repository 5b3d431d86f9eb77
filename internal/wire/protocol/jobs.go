package protocol

import "time"

// The job store's questions. A job belongs to the peer that opened it; only
// that peer and administrators can see it.
//
// The broker also stores the pieces and final frames that targets publish on a
// job's reply subjects. A final frame that carries a reply subject within its
// node's inbox is acknowledged there, with an empty answer, once it is safely
// stored or can never be; until then the node sends the result again.
const (
	// OpJobOpen makes the record. Opening it again changes nothing.
	OpJobOpen Op[JobOpen, JobOpened] = "job-open"
	// OpJobNote adds to the record, and answers whether it was cancelled. A
	// note that holds only an ID stores nothing.
	OpJobNote Op[JobNote, JobNoted]          = "job-note"
	OpJobList Op[JobListQuery, []JobSummary] = "job-list"
	OpJobGet  Op[JobID, JobRecord]           = "job-get"
	// OpJobReplies reads stored replies, a page at a time.
	OpJobReplies Op[JobRepliesQuery, JobReplies] = "job-replies"
	// OpJobCancel withdraws the queued requests that no node has been given,
	// and asks a running rollout to stop.
	OpJobCancel Op[JobID, JobRecord] = "job-cancel"
)

// MaxJobOpen bounds an encoded JobOpen or JobNote.
const MaxJobOpen = 64 << 20

// JobLease is how long a job's client may go without a note that has a Wait. After that
// the broker may abandon the job, which makes the targets that were not sent to skipped.
const JobLease = 20 * time.Second

// PromptOpen is shorter than a client's wait for the answer to a JobOpen. A record that is stored
// within it is therefore older than every request of its job.
const PromptOpen = 2 * time.Second

// JobOpen starts a job's record.
type JobOpen struct {
	// Request is an envelope with no proof and no private part. Its dispatch's
	// Fleet is the digest of Targets.
	Request []byte   `json:"request"`
	Targets []string `json:"targets"`
	// Options holds the encoded [JobOptions], which the broker only stores.
	Options []byte `json:"options,omitempty"`
	// Note holds what is known from the start. Its ID is ignored.
	Note JobNote `json:"note"`
	// Tracked promises that no target is sent to before a note has named it. The first note
	// with Sending makes the same promise.
	Tracked bool `json:"tracked,omitempty"`
	// Provisional says that the call goes ahead even if this question gets no answer. The
	// record may then be stored after results were lost. So unless a later note confirms it,
	// it is hidden once JobLease has passed with a target unaccounted for.
	Provisional bool `json:"provisional,omitempty"`
	// Asked is the client's time, if it sends to all its connected targets as soon as it has the
	// answer. A broker that stores the record within [PromptOpen] of that time confirms it at once.
	Asked Millis `json:"asked,omitempty"`
}

// JobOpened answers a JobOpen. A broker of release 1.0 sets no field.
type JobOpened struct {
	// Tracks is true if the broker stores JobNote.Sending.
	Tracks bool `json:"tracks,omitempty"`
	// Delivers is true for a detached call if every broker in reach delivers a [JobDetach].
	Delivers bool `json:"delivers,omitempty"`
	// Confirmed answers JobOpen.Asked. It is true if the record is confirmed, and the job is not
	// cancelled. The client then needs no note before it sends.
	Confirmed bool `json:"confirmed,omitempty"`
}

// A JobDetach is a detached call's request, which the brokers deliver, and repeat after
// each reconnection, until it expires. Before delivering, a broker stores which instance
// gets it. It then passes only to a later start of the same daemon; see Hello.Instances.
type JobDetach struct {
	// Request is an envelope with no proof, for the [Tree] of Targets in this order.
	Request []byte   `json:"request"`
	Targets []Target `json:"targets"`
	// Restart is the same for the targets without their instances. Its dispatch is queued and
	// immediate. It is for a node that has restarted since it was selected.
	Restart []byte `json:"restart"`
	// Proposed is as in [JobQueue].
	Proposed []string `json:"proposed,omitempty"`
}

// A JobQueue is a request that the broker delivers to each target when it
// registers, oldest job first. Before delivering, the broker stores which instance
// gets it; it may repeat it to that instance, and never gives it to another.
type JobQueue struct {
	// Request is an envelope with a queued dispatch and no proof. The proofs
	// are those of the [Tree] of Targets, in this order, with no instances.
	Request []byte   `json:"request"`
	Targets []string `json:"targets"`
	// Limits shortens the wait for the targets whose max_queue ends before the dispatch does.
	Limits []QueueLimit `json:"limits,omitempty"`
	// Proposed is [ProposedCall.Nodes] if the call is made under a proposal. The broker makes each
	// target's [Request.ProposalProof] from it.
	Proposed []string `json:"proposed,omitempty"`
}

// A JobNote adds what only the client knows to a job's record.
type JobNote struct {
	ID string `json:"id"`
	// Outcomes are for targets without a reply. A reply overrides them, even a late
	// one.
	Outcomes []JobOutcome `json:"outcomes,omitempty"`
	// Confirms, in a job's first note, says that the client confirms each ok reply with a further
	// call. Such a reply stands only once the job is closed without an outcome for its target.
	Confirms bool `json:"confirms,omitempty"`
	// Queue holds the request for targets that are down, and replaces their
	// outcomes. It comes after a rollout's last batch, so that a rollout that
	// stops queues nothing. A job has at most one: a repeat changes nothing, and
	// a cancelled job takes none.
	Queue *JobQueue `json:"queue,omitempty"`
	// Sending names the targets that the client sends to once this note is acknowledged.
	Sending []string `json:"sending,omitempty"`
	// Detach hands the request to the brokers. A job has at most one, and a job that is
	// cancelled or abandoned takes none.
	Detach *JobDetach `json:"detach,omitempty"`
	// Frames are the client's copies of replies that the record lacks.
	Frames [][]byte `json:"frames,omitempty"`
	// Wait is for how many more milliseconds results are expected. After that
	// a target with no reply and no outcome is silent.
	Wait int64 `json:"wait,omitempty"`
	// Closed is true once the client has reported every target's outcome.
	Closed bool `json:"closed,omitempty"`
	// HasCopies, with Closed, asks the broker to store nothing if replies are missing, and to
	// list them instead.
	HasCopies bool `json:"has_copies,omitempty"`
}

// JobNoted answers a JobNote.
type JobNoted struct {
	JobState
	// Tracks is true if the broker stores Sending and Detach. One of release 1.0 ignores them.
	Tracks bool `json:"tracks,omitempty"`
	// Abandoned is true if the record has called the remaining targets skipped, because the
	// client was not heard from for JobLease. The client must not send to them.
	Abandoned bool `json:"abandoned,omitempty"`
	// Missing answers HasCopies with the targets that have neither a result nor an outcome.
	Missing []string `json:"missing,omitempty"`
}

// A JobOutcome gives some targets one outcome for one reason.
type JobOutcome struct {
	Outcome Outcome  `json:"outcome"`
	Reason  string   `json:"reason"`
	Targets []string `json:"targets"`
}

// JobState says whether a job was cancelled.
type JobState struct {
	// CancelledBy names the peer that cancelled the job, if one did.
	CancelledBy string `json:"cancelled_by,omitempty"`
}

// A JobID is a job's id, or a prefix that matches only one job.
type JobID struct {
	ID string `json:"id"`
}

// A JobListQuery asks for the newest jobs.
type JobListQuery struct {
	Limit int `json:"limit"`
	// Runs lists each run of a playbook in place of its jobs.
	Runs bool `json:"runs,omitempty"`
}

// A JobSummary is the broker's summary of a job. Nothing in it is signed.
type JobSummary struct {
	ID      string `json:"id"`
	Owner   string `json:"owner"`
	Caller  string `json:"caller"`
	Agent   string `json:"agent"`
	Action  string `json:"action"`
	Started Millis `json:"started"`
	Targets int    `json:"targets"`
	// Outcomes counts the targets that have one. The rest are still running.
	Outcomes map[Outcome]int `json:"outcomes,omitempty"`
	JobState
	// Run is set for the run of a playbook. Agent is then "playbook", and Action is its name.
	Run *RunSummary `json:"run,omitempty"`
}

// A JobRecord is a job without its replies.
type JobRecord struct {
	JobSummary
	Request []byte   `json:"request"`
	Names   []string `json:"names"`
	// Options is JobOpen.Options.
	Options []byte `json:"options,omitempty"`
	// QueueRequest is JobQueue.Request, if there is a queue.
	QueueRequest []byte `json:"queue_request,omitempty"`
	// DetachRequests are the digests of the two requests of a JobDetach, if there is one.
	DetachRequests []Digest `json:"detach_requests,omitempty"`
	// Unanswered gives the present outcome of each target that has no stored
	// final frame, and leaves out those whose result is still expected.
	Unanswered []JobOutcome `json:"unanswered,omitempty"`
	// Confirms is [JobNote.Confirms]. Unanswered then also has the targets whose ok replies do not stand.
	Confirms bool `json:"confirms,omitempty"`
	// AwaitsOutput is true while a result that is stored without its pieces may still be
	// replaced by a whole one.
	AwaitsOutput bool `json:"awaits_output,omitempty"`
}

// A JobRepliesQuery continues where Cursor, at first zero, left off.
type JobRepliesQuery struct {
	ID     string `json:"id"`
	Cursor uint64 `json:"cursor,omitempty"`
	// Senders, if any, are the only nodes whose frames are wanted.
	Senders []string `json:"senders,omitempty"`
}

// JobReplies is a page of frames' envelopes, in the order of their arrival. It
// is empty when there are no more for now.
type JobReplies struct {
	Frames [][]byte `json:"frames,omitempty"`
	Cursor uint64   `json:"cursor"`
}
