package jobs

import (
	"time"

	"example.org/muster/internal/wire/protocol"
)

const noResult = "no result was stored; the action may have run"

// answered reports whether the target's answer to the verified call is stored.
func (t *target) answered() bool { return t.result != "" && !t.refusal }

// speaksForItself reports whether a stored frame gives the target's outcome. The refusal
// of an unverified request yields to the client's account, because only the client knows
// whether that request was its own.
func (t *target) speaksForItself() bool {
	return t.answered() || t.refusal && (t.noted == nil || t.queued || t.detached)
}

// unconfirmed reports whether a target's ok reply needs a confirmation that the client has not reported.
func (r *record) unconfirmed(t *target) bool {
	return r.Note.Confirms && t.result == protocol.OK && (t.noted != nil || !r.closed)
}

// unaccounted reports whether the record holds nothing about a target's fate.
func (t *target) unaccounted() bool {
	return t.result == "" && t.noted == nil && !t.queued && !t.detached
}

// unsent reports whether the record knows that a target has not been sent to.
func (r *record) unsent(t *target) bool { return r.tracked && !t.sent && t.unaccounted() }

// outcome returns a target's current outcome, or "" while it is running. The reason
// is empty for a target that replied, because the reply has its own.
func (r *record) outcome(t *target, now time.Time) (outcome protocol.Outcome, reason string) {
	switch {
	case r.unconfirmed(t) && t.noted != nil:
		return t.noted.Outcome, t.noted.Reason
	case r.unconfirmed(t) && (r.abandoned || now.After(r.until)):
		return protocol.Silent, "it undoes the change unless that was confirmed, and " + abandonedReason
	case r.unconfirmed(t):
		return "", ""
	case t.speaksForItself():
		return t.result, ""
	case t.queued:
		return r.queuedOutcome(t, now)
	case t.detached:
		return r.detachedOutcome(t, now)
	case t.noted != nil:
		return t.noted.Outcome, t.noted.Reason
	case r.unsent(t) && (r.abandoned || r.closed):
		return protocol.Skipped, "not sent: " + abandonedReason
	case r.unsent(t):
		return "", ""
	case r.closed || now.After(r.until):
		return protocol.Silent, noResult
	}
	return "", ""
}

const abandonedReason = "the job's client ended or lost contact with the broker"

func (r *record) queuedOutcome(t *target, now time.Time) (protocol.Outcome, string) {
	switch {
	case t.claim != "" && now.Before(t.claimed.Time().Add(r.wait)):
		return "", ""
	case t.claim != "":
		return protocol.Silent, "it was given the queued request, but " + noResult
	case r.cancelledBy != "":
		return protocol.Skipped, "the job was cancelled by " + r.cancelledBy
	case now.Before(t.deadline.at):
		return protocol.Queued, "waiting for the node " + t.deadline.text
	}
	return protocol.Down, "the queued request expired before a broker could give it to the node"
}

// detachedOutcome counts the wait for a result from the request's expiry, because the
// request is repeated until then.
func (r *record) detachedOutcome(t *target, now time.Time) (protocol.Outcome, string) {
	switch {
	case t.claim != "" && now.Before(r.detached.expires.Add(r.wait)):
		return "", ""
	case t.claim != "":
		return protocol.Silent, "it was given the request, but " + noResult
	case r.cancelledBy != "":
		return protocol.Skipped, "not sent: the job was cancelled by " + r.cancelledBy
	case now.Before(r.detached.expires):
		return "", ""
	}
	// The record does not say whether the node was away, only a clone was connected, or the store failed.
	return protocol.Down, "not sent: no broker could give it to the selected daemon before the request expired"
}

// anyTarget reports whether some target passes a test.
func (r *record) anyTarget(test func(*target) bool) bool {
	for _, t := range r.targets {
		if test(t) {
			return true
		}
	}
	return false
}

// finished reports whether no target is running or queued.
func (r *record) finished(now time.Time) bool {
	return !r.anyTarget(func(t *target) bool {
		outcome, _ := r.outcome(t, now)
		return outcome == "" || outcome == protocol.Queued
	})
}

// ended reports whether the job is finished, and no action can still be at work. A
// client that stops waiting calls a target silent before the action's time is up.
func (r *record) ended(now time.Time) bool {
	givenUp := func(t *target) bool { return t.result == "" && t.noted != nil && t.noted.Outcome == protocol.Silent }
	return r.finished(now) && (now.After(r.until) || !r.anyTarget(givenUp))
}

// awaitsOutput reports whether a result that is stored without its pieces may still be replaced
// by a whole one. The client asks the node for that, but a full record would not take it.
func (s *Service) awaitsOutput(j *job) bool {
	r := j.record
	isPartial := func(t *target) bool { return t.partial }
	return !r.closed && time.Now().Before(r.until) && !s.isFull(j) && r.anyTarget(isPartial)
}

// leaseLapsed reports whether the client has been out of contact for too long.
func (r *record) leaseLapsed(now time.Time) bool {
	return now.Sub(r.heard.Time()) > protocol.JobLease
}

// hidden reports whether the record may have been stored after its client had given up
// on it, and so cannot say what became of some target.
func (r *record) hidden(now time.Time) bool {
	return !r.confirmed && r.leaseLapsed(now) && r.anyTarget((*target).unaccounted)
}
