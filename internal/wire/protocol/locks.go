package protocol

import "time"

// The questions about locks, which all callers share.
const (
	// OpLock takes a free lock, or renews it for the same token.
	OpLock Op[Lock, LockState] = "lock"
	// OpUnlock frees a lock if the token holds it.
	OpUnlock Op[Lock, None] = "unlock"
)

// LockLease is how long a lock outlives its last renewal.
const LockLease = 15 * time.Second

// A Lock is one run's claim on a name.
type Lock struct {
	Name string `json:"name"`
	// Token is a random id that only the holder knows.
	Token string `json:"token"`
	// Holder describes the run to others: caller, host and process.
	Holder string `json:"holder,omitempty"`
}

// LockState says whether the asker has the lock and, if not, who does.
type LockState struct {
	Acquired bool   `json:"acquired"`
	Holder   string `json:"holder,omitempty"`
	Since    Millis `json:"since,omitempty"`
}
