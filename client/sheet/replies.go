package sheet

import (
	"maps"
	"slices"
	"strings"

	"example.org/muster/client"
	"example.org/muster/facts"
)

// maxFoundColumns limits the columns that the replies themselves name, because any node could
// otherwise add a million cells to every row.
const maxFoundColumns = 256

// Replies collects a call's results for a table. It keeps only the chosen outputs of each.
type Replies struct {
	paths   []string
	replies []reply
}

type reply struct {
	node, message string
	outcome       client.Outcome
	outputs       facts.Set
}

// NewReplies starts a table of the outputs at some names or dotted paths. If paths is nil, the
// table has the outputs that the replies hold: at most 256, the most common first.
func NewReplies(paths []string) *Replies { return &Replies{paths: paths} }

// Add adds a target's result, whatever its outcome. It can be a [client.Observer]'s Result.
func (r *Replies) Add(result client.Result) {
	added := reply{node: result.Sender, outcome: result.Outcome, message: result.Message}
	if added.outcome == client.OK && added.message == "OK" {
		added.message = ""
	}
	note := ""
	if result.DataDropped {
		note = "the job's record does not have the outputs"
	} else if err := added.outputs.UnmarshalJSON(result.Data); err != nil {
		note = "the outputs cannot be read: " + err.Error()
	}
	if note != "" {
		added.message = strings.TrimPrefix(added.message+"; "+note, "; ")
	}
	if r.paths != nil {
		added.outputs = added.outputs.Pick(r.paths)
	}
	r.replies = append(r.replies, added)
}

// Table returns a table with the columns node, outcome, one for each output, and message, sorted by
// node. An output that is named like one of the others is headed "data.NAME".
func (r *Replies) Table() *Table {
	paths := r.paths
	if paths == nil {
		paths = r.foundOutputs()
	}
	t := &Table{Columns: headings([]string{NodeColumn, OutcomeColumn}, paths, MessageColumn, "data.")}
	slices.SortFunc(r.replies, func(a, b reply) int { return strings.Compare(a.node, b.node) })
	for _, reply := range r.replies {
		row := []facts.Value{facts.NewText(reply.node), facts.NewText(string(reply.outcome))}
		row = appendValues(row, reply.outputs, paths)
		t.Rows = append(t.Rows, append(row, textOrNull(reply.message)))
	}
	return t
}

func (r *Replies) foundOutputs() []string {
	counts := map[string]int{}
	for _, reply := range r.replies {
		for name := range reply.outputs.All() {
			counts[name]++
		}
	}
	names := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(names, func(a, b string) int { return counts[b] - counts[a] })
	return names[:min(len(names), maxFoundColumns)]
}
