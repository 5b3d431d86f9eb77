package runner

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"example.org/muster/agents"
	"example.org/muster/client"
)

func newTestRunner(t *testing.T) *Runner {
	r := New(t.Context(), Options{Format: func(*client.Job, agents.Action) Format {
		return Format{
			Describe:   func(r client.Result) string { return string(r.Data) },
			Aggregates: func(bool) string { return "" },
		}
	}})
	t.Cleanup(r.Close)
	return r
}

func newTestJob(r *Runner, id string, phase Phase, nodes ...string) *Job {
	j := r.newJob(&client.Job{JobSummary: client.JobSummary{ID: id}, Nodes: nodes}, agents.Action{}, client.Running)
	j.status.Phase, j.isRecorded = phase, true
	return r.keep(j)
}

func readAll(t *testing.T, text Text) (lines []string) {
	for {
		w, err := text.Window("", len(lines), 997)
		if err != nil {
			t.Fatal(err)
		}
		for _, line := range w.Lines {
			lines = append(lines, line.Text)
			if line.Number != len(lines) {
				t.Fatalf("line %d has the number %d", len(lines), line.Number)
			}
		}
		if len(lines) >= w.Total {
			return lines
		}
	}
}

func TestOutputKeepsEveryLineHoweverItIsSplit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	j := newTestJob(newTestRunner(t), "a", Sending, "one", "two")
	var want []string
	for i := range 8000 {
		want = append(want, fmt.Sprint(i, strings.Repeat("é", random.IntN(100))))
	}
	text := []byte(strings.Join(want, "\r\n"))
	for len(text) > 0 {
		n := min(len(text), 1+random.IntN(1<<random.IntN(17)))
		j.addOutput(client.Output{Sender: "one", Data: text[:n]})
		j.addOutput(client.Output{Sender: "two", Data: text[:n]})
		text = text[n:]
	}
	j.addResult(client.Result{Sender: "two", Outcome: client.OK})
	s := j.Snapshot()
	if got := readAll(t, s.Live(s.Select(Query{State: client.OK}))); !slices.Equal(got, want) {
		t.Errorf("the %d lines differ from the %d that were written", len(got), len(want))
	}
	if j.texts.file == nil || len(j.texts.head) > spoolMemory {
		t.Errorf("%d bytes are in memory, and the file is %v", len(j.texts.head), j.texts.file)
	}
}

func TestLongLinesAreSplitAndLossIsMarked(t *testing.T) {
	j := newTestJob(newTestRunner(t), "a", Sending, "one")
	long := "x" + strings.Repeat("é", longestLine)
	j.addOutput(client.Output{Sender: "one", Data: []byte(long)})
	j.addOutput(client.Output{Sender: "one", Data: []byte("after"), AfterGap: true})
	j.addResult(client.Result{Sender: "one", Outcome: client.OK, OutputCut: true})
	s := j.Snapshot()
	got := readAll(t, s.Live(s.Select(Query{})))
	if len(got) != 6 || strings.Join(got[:3], "") != long || !strings.Contains(got[3], "lost") || got[4] != "after" {
		t.Errorf("the lines are %q", got)
	}
}

func TestEvictionSparesRunningCalls(t *testing.T) {
	r := newTestRunner(t)
	newTestJob(r, "sending", Sending, "one")
	for i := range 2 * mostJobs {
		newTestJob(r, fmt.Sprint(i), Ended, "one")
	}
	if len(r.jobs) != mostJobs+1 {
		t.Errorf("%d jobs are kept", len(r.jobs))
	}
	r.evict(time.Now().Add(2 * idleTime))
	if len(r.jobs) != 1 || r.find("sending") == nil {
		t.Errorf("after a long time, the jobs are %v", r.jobs)
	}
}
