package calltext

import (
	"slices"

	"example.org/muster/client"
)

// WorstFirst returns the outcomes that a result can have, the most serious first. The given states of
// targets without a result stand just before ok.
func WorstFirst(unfinished ...client.Outcome) []client.Outcome {
	notOK := []client.Outcome{client.Failed, client.Denied, client.Silent, client.Down, client.Skipped, client.Queued}
	return slices.Concat(notOK, unfinished, []client.Outcome{client.OK})
}
