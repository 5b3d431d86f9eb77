package audit

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"example.org/muster/internal/wire/protocol"
)

func at(second int) time.Time { return time.Date(2026, 3, 17, 0, 0, second, 0, time.UTC) }

// logLine returns a line as release 1.0 writes it.
func logLine(second int, event Event, id, rest string) string {
	const format = `{"version":1,"timestamp":%q,"event":%q,"request_id":%q,"caller":"cert=alice","sender":"control",` +
		`"agent":"shell","action":"run","via":"nats",%s"request_time":1}` + "\n"
	return fmt.Sprintf(format, at(second).Format("2006-01-02T15:04:05.000Z"), event, id, rest)
}

func requestLine(second int, id string) string {
	return logLine(second, Request, id, `"data":{"command":"echo `+id+`"},`)
}

func resultLine(second int, id, outcome string) string {
	return logLine(second, Result, id, `"outcome":"`+outcome+`",`)
}

func callLines(second int, id string) string {
	return requestLine(second, id) + resultLine(second, id, "ok")
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

func writeLogs(t *testing.T, files map[string]string) (path string) {
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "audit.log")
}

func query(limit int, s protocol.Search) Query {
	return Query{
		Search: s, Limit: limit,
		IsChanging: func(string, string) bool { return true },
		IsRunning:  func(k protocol.Kill) bool { return k.ID == "busy" },
	}
}

func outcomes(found *Found) string {
	var parts []string
	for _, r := range found.Records {
		parts = append(parts, r.RequestID+":"+r.Outcome)
	}
	return strings.Join(parts, " ")
}

func TestSearchReadsEveryKindOfRotatedFile(t *testing.T) {
	path := writeLogs(t, map[string]string{
		"audit.log":                 resultLine(20, "across", "failed") + requestLine(21, "lost") + requestLine(22, "busy"),
		"audit.log.1":               "\x00\x00" + strings.ReplaceAll(callLines(10, "one"), "\n", "\r\n\r\n") + requestLine(11, "across"),
		"audit.log.1.gz":            gzipped(callLines(10, "one"))[:20],
		"audit.log.10.gz":           gzipped(callLines(8, "ten") + `{"version":1,"timest` + "\n[]\n"),
		"audit.log-20260301":        callLines(6, "dated") + logLine(7, Refusal, "no", `"outcome":"denied",`),
		"audit.log-2026-02-01.gz":   gzipped(callLines(4, "zipped")),
		"audit.3.log":               resultLine(1, "alone", "ok") + callLines(2, "inner"),
		"audit.log.2":               "",
		"audit.log.bak":             callLines(30, "copy"),
		"other-audit.log.1":         callLines(31, "other"),
		"audit.log.1.gz-1234.state": "junk",
	})
	found, err := Search(t.Context(), path, query(20, protocol.Search{}))
	want := "busy:running lost:silent across:failed one:ok ten:ok no:denied dated:ok zipped:ok inner:ok alone:ok"
	if got := outcomes(found); got != want || err != nil || found.Torn != 2 || found.More {
		t.Errorf("found %s, %d torn, more %v (%v), want %s", got, found.Torn, found.More, err, want)
	}
}

func TestSearchSaysWhatItCouldNotRead(t *testing.T) {
	whole := gzipped(callLines(3, "cut"))
	for name, text := range map[string]string{
		"audit.log.1.gz": whole[:len(whole)-4],
		"audit.log.2.gz": "not gzip at all",
		"audit.log.3.xz": "anything",
		"audit.log.4":    `{"version":2,"timestamp":5}` + "\n",
	} {
		path := writeLogs(t, map[string]string{"audit.log": callLines(9, "new"), name: text})
		found, err := Search(t.Context(), path, query(5, protocol.Search{}))
		if err == nil || !strings.Contains(err.Error(), name) || !strings.HasPrefix(outcomes(found), "new:ok") {
			t.Errorf("%s: found %s (%v)", name, outcomes(found), err)
		}
	}
}

// However overlapping calls are split among files, a search finds what a list of the calls has.
func TestSearchAgreesWithAListOfCalls(t *testing.T) {
	agrees := func(seed uint64) bool {
		r := rand.New(rand.NewPCG(seed, 0))
		s := protocol.Search{Since: protocol.At(at(r.IntN(20))), Until: protocol.At(at(20 + r.IntN(60)))}
		s.Outcomes = [][]protocol.Outcome{nil, {protocol.Failed}}[r.IntN(2)]
		s.Text = []string{"", "ECHO c1"}[r.IntN(2)]
		var open, want []string
		outcomeOf, files, file := map[string]string{}, map[string]string{}, 99
		for second := 0; second < 60 || len(open) > 0; second++ {
			if r.IntN(8) == 0 {
				file--
			}
			name := fmt.Sprint("audit.log.", file)
			if len(open) > 0 && (second >= 60 || r.IntN(2) == 0) {
				i := r.IntN(len(open))
				files[name] += resultLine(second, open[i], outcomeOf[open[i]])
				open = slices.Delete(open, i, i+1)
				continue
			}
			id, outcome := fmt.Sprint("c", second), []string{"ok", "failed"}[r.IntN(2)]
			files[name] += requestLine(second, id)
			open, outcomeOf[id] = append(open, id), outcome
			inPeriod := protocol.At(at(second)) >= s.Since && protocol.At(at(second)) < s.Until
			if inPeriod && (s.Outcomes == nil || outcome == "failed") && (s.Text == "" || id[1] == '1') {
				want = slices.Insert(want, 0, id+":"+outcome)
			}
		}
		limit := 1 + r.IntN(20)
		found, err := Search(t.Context(), writeLogs(t, files), query(limit, s))
		return err == nil && found.More == (len(want) > limit) && outcomes(found) == strings.Join(want[:min(limit, len(want))], " ")
	}
	for seed := range uint64(300) {
		if !agrees(seed) {
			t.Fatalf("it disagrees for the seed %d", seed)
		}
	}
}

func TestSearchKeepsLittleOfALargeLog(t *testing.T) {
	var text strings.Builder
	text.WriteString(strings.Repeat("x", maxLine+1<<20) + "\n")
	long := `"data":{"user":"root","command":"` + strings.Repeat("x", 4070) + strings.Repeat("é", 20) + ` needle"},`
	for i := range 3 * maxUnpaired {
		text.WriteString(logLine(i, Request, fmt.Sprint(i), long))
	}
	path := writeLogs(t, map[string]string{"audit.log": text.String()})
	size := text.Len()
	text.Reset()
	q, seen, peak := query(3, protocol.Search{Text: "needle"}), 0, uint64(0)
	q.IsChanging = func(string, string) bool {
		seen++
		if seen%1000 == 0 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			peak = max(peak, stats.HeapAlloc)
		}
		return true
	}
	found, err := Search(t.Context(), path, q)
	if err != nil || outcomes(found) != "12287:silent 12286:silent 12285:silent" || !found.More || found.Torn != 1 {
		t.Fatalf("found %s, %d torn (%v)", outcomes(found), found.Torn, err)
	}
	r := found.Records[0]
	if !r.Shortened || string(r.Data["user"]) != `"root"` || !strings.HasSuffix(string(r.Data["command"]), `é…"`) {
		t.Errorf("the inputs are %.200s", r.Data)
	}
	if peak == 0 || peak > 40<<20 {
		t.Errorf("a log of %d MiB took %d MiB", size>>20, peak>>20)
	}
}

func FuzzReadLines(f *testing.F) {
	f.Add(callLines(1, "a") + "{\n" + logLine(2, Refusal, "b", `"data":{"a":[1,{}]},`))
	f.Fuzz(func(t *testing.T, text string) {
		records := 0
		torn, _ := readLines(t.Context(), strings.NewReader(text), func(r *Record) bool {
			records++
			r.shorten()
			if _, err := json.Marshal(r.Entry); err != nil {
				t.Errorf("a record cannot be sent: %v", err)
			}
			return true
		})
		if lines := strings.Count(text, "\n") + 1; records+torn > lines {
			t.Errorf("%d records and %d torn in %d lines", records, torn, lines)
		}
	})
}
