package protocol

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// OpEvents reads the stored events that the caller may see.
const OpEvents Op[EventsQuery, EventsPage] = "events"

// An Event is a line of the feed.
type Event struct {
	Time Millis `json:"time"`
	// Type is "joined", "left" or "forgotten" for a node, "started", "finished" or "cancelled"
	// for a job, or EventGap.
	Type     string `json:"type"`
	Identity string `json:"identity,omitempty"`
	// Arrival is set for "joined", unless the broker cannot tell.
	Arrival Arrival     `json:"arrival,omitempty"`
	Job     *JobSummary `json:"job,omitempty"`
	// Message says why there is a gap.
	Message string `json:"message,omitempty"`
	// Position is set in an [EventsPage]. Reading from it gives the events after this one.
	Position Position `json:"position,omitempty"`
	// Stored is set on a published event that [OpEvents] also gives. A broker of release 1.0
	// only publishes.
	Stored bool `json:"stored,omitempty"`
}

// EventGap is the type of an event that stands for others that may be missing.
const EventGap = "gap"

// An Arrival says whether the roster knew a node that has joined.
type Arrival string

// The arrivals.
const (
	ArrivalFirst  Arrival = "first"
	ArrivalReturn Arrival = "return"
)

// An EventsQuery asks for the events after a position. With none, it asks only for the latest position.
type EventsQuery struct {
	From Position `json:"from,omitempty"`
}

// An EventsPage holds events in the order in which they were stored.
type EventsPage struct {
	Events []Event `json:"events,omitempty"`
	// Next is where to go on. It also passes the events that the caller may not see.
	Next Position `json:"next"`
	// More is true if there may be events after Next already.
	More bool `json:"more,omitempty"`
}

// A Position is a place among the stored events, which is the same on every broker. Its text is
// BATCH-COUNT: the key of a batch of events, and how many of them come before the place.
type Position string

// Oldest is the position before the first event that is kept.
const Oldest Position = "oldest"

var positionPattern = regexp.MustCompile(`^[0-9a-f]{20}-(0|[1-9][0-9]{0,5})$`)

// NewBatchKey returns a key for a batch of events. Keys sort by their times.
func NewBatchKey(at Millis) string { return fmt.Sprintf("%012x", max(at, 0)) + NewID()[:8] }

// PositionIn returns the position after count events of a batch.
func PositionIn(batch string, count int) Position { return Position(batch + "-" + strconv.Itoa(count)) }

// Split undoes PositionIn. For Oldest, the batch is empty.
func (p Position) Split() (batch string, count int, err error) {
	if p == Oldest {
		return "", 0, nil
	}
	if !positionPattern.MatchString(string(p)) {
		return "", 0, fmt.Errorf("%.60q is not the position of an event, nor the word %s", p, Oldest)
	}
	batch, digits, _ := strings.Cut(string(p), "-")
	count, err = strconv.Atoi(digits)
	return batch, count, err
}
