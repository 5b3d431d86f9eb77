package client

// Output is a part of what an action wrote while it ran. It may end in the middle of a
// line or a character.
type Output struct {
	Sender string
	Stderr bool
	Data   []byte
	// AfterGap is true if some output, of either stream, was lost just before this part.
	AfterGap bool
}

// A Batch is a step of a rollout that is about to be sent.
type Batch struct {
	Number, Of int // Number counts from 1.
	Targets    []string
}

// An Observer follows a call. Every field may be nil. The functions are called
// one at a time, on the goroutine that runs the call.
type Observer struct {
	// Result is called once for each target, as its outcome becomes known.
	Result func(Result)
	// Output, if set, makes nodes send live output.
	Output func(Output)
	Batch  func(Batch)
	// Waiting is called when a target says what its action waits for across a restart of its
	// daemon, such as "rebooting". The text is the node's own, and is empty once that wait is over.
	Waiting func(sender, text string)
	// Admit is called just before a call that is not detached is sent to some targets. Those
	// for which it returns a result are sent nothing, and get that result's outcome and message.
	// One that is Unmatched gets a standard message, and a retry of the job leaves it out.
	// An error stops the rollout.
	Admit func(targets []string) (withheld []Result, err error)
	// Ready is called after Admit, once the job's record has noted the targets, and before they are
	// sent to. It may be called once more after a wait, as for returning nodes. An error stops the
	// rollout. It is not called for detached or queued requests.
	Ready func() error
	// Stop, once closed, sends nothing more: targets that are running are waited
	// for, and the rest are skipped. To stop waiting too, cancel the context;
	// the running ones are then silent.
	Stop <-chan struct{}
}
