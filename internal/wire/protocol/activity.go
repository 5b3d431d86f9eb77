package protocol

// OpHistoryCount counts the entries of the history that a peer may see, by when they started.
const OpHistoryCount Op[ActivityQuery, Activity] = "history-count"

// MaxActivityPeriods is the most periods of an [ActivityQuery].
const MaxActivityPeriods = 400

// An ActivityQuery names consecutive periods, each Step milliseconds long.
type ActivityQuery struct {
	Since   Millis `json:"since"`
	Step    int64  `json:"step"`
	Periods int    `json:"periods"`
}

// Activity answers an ActivityQuery. A run counts once, and polls are left out.
type Activity struct {
	// Periods is in order of time.
	Periods []ActivityCount `json:"periods"`
	// Partial is true if the broker ran out of time, so that the earlier counts may be too low.
	// Asked again, it gets further.
	Partial bool `json:"partial,omitempty"`
}

// An ActivityCount is the number of jobs and runs that started in one period.
type ActivityCount struct {
	Jobs int `json:"jobs,omitempty"`
	// Failed counts those of them that have a failed, denied or silent target.
	Failed int `json:"failed,omitempty"`
}
