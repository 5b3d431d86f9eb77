package protocol

// An Event is a line of the live feed.
type Event struct {
	Time Millis `json:"time"`
	// Type is "joined", "left" or "forgotten" for a node, and "started",
	// "finished" or "cancelled" for a job.
	Type     string      `json:"type"`
	Identity string      `json:"identity,omitempty"`
	Job      *JobSummary `json:"job,omitempty"`
}
