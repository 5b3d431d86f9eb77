package sheet_test

import (
	"encoding/csv"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"example.org/muster/client"
	"example.org/muster/client/sheet"
	"example.org/muster/facts"
	"example.org/muster/internal/base/printable"
)

// column returns a table of one column, whose cells are given as JSON.
func column(t *testing.T, cells ...string) *sheet.Table {
	table := &sheet.Table{Columns: []string{"x"}}
	for _, cell := range cells {
		var value facts.Value
		if err := value.UnmarshalJSON([]byte(cell)); err != nil {
			t.Fatal(err)
		}
		table.Rows = append(table.Rows, []facts.Value{value})
	}
	return table
}

func csvOf(t *testing.T, table *sheet.Table) string {
	var b strings.Builder
	if err := table.WriteCSV(&b); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func TestAnyShuffleSortsToTheSameOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, sorted := range []string{
		`-10 -2 0.25 0.5 "2" 10 1e3 "n/a" null`,
		`9007199254740992 9007199254740993 10000000000000001`,
		`"8" "8.9" "8.10" 9 12.7 "v13.0" "rolling" null null`,
		`"5.15.0~rc1" "5.15.0" "5.15.0-9" "5.15.0-9-generic" "5.15.0-107" "6.1" "1:1.0"`,
		`"9.0.0.1" "10.0.0.2" "10.0.0.10"`,
		`"9\n" "10\n" "100\n"`,
		`"" "apple" "Berry" "NaN" "r2" "r10"`,
	} {
		want := column(t, strings.Fields(sorted)...)
		for range 20 {
			got := column(t, strings.Fields(sorted)...)
			random.Shuffle(len(got.Rows), func(i, j int) { got.Rows[i], got.Rows[j] = got.Rows[j], got.Rows[i] })
			if err := got.Sort("x"); err != nil || !slices.EqualFunc(got.Rows, want.Rows, slices.Equal) {
				t.Fatalf("got %q and %v, want %s", got.Rows, err, sorted)
			}
		}
	}
}

func TestLaterColumnsDecideTies(t *testing.T) {
	replies := sheet.NewReplies([]string{"a.b", "outcome"})
	for node, data := range map[string]string{
		"n1": `{"a":{"b":1},"outcome":"x"}`, "n2": `{"a":{"b":2}}`, "n3": `{"a":{"b":1},"outcome":"y"}`, "n4": `[`,
	} {
		replies.Add(client.Result{Sender: node, Outcome: client.OK, Message: "OK", Data: json.RawMessage(data)})
	}
	table := replies.Table()
	err := table.Sort("a.b", "-data.outcome")
	const want = "node,outcome,a.b,data.outcome,message\nn3,ok,1,y,\nn1,ok,1,x,\nn2,ok,2,,\nn4,ok,,,the outputs cannot be read"
	if got := csvOf(t, table); err != nil || !strings.HasPrefix(got, want) {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestRepliesNameTheColumnsIfNobodyDid(t *testing.T) {
	many := map[string]int{"z": 1}
	for i := range 1000 {
		many[strconv.Itoa(i)] = i
	}
	data, _ := json.Marshal(many)
	replies := sheet.NewReplies(nil)
	replies.Add(client.Result{Sender: "a", Data: data})
	replies.Add(client.Result{Sender: "b", Data: json.RawMessage(`{"z":2}`)})
	if columns := replies.Table().Columns; len(columns) != 3+256 || columns[2] != "z" {
		t.Errorf("got %d columns, starting with %q", len(columns), columns[:3])
	}
}

func TestTextStaysTextInASpreadsheet(t *testing.T) {
	for cell, want := range map[string]string{
		`null`: ``, `""`: `""`, `"plain"`: `plain`, `true`: `true`, `["a",1]`: `"[""a"",1]"`,
		`-5`: `-5`, `-1.5e-3`: `-1.5e-3`, `"-5"`: `-5`, `"-"`: `'-`, `"-5+3"`: `'-5+3`, `"-5 "`: `'-5 `,
		`"=1+1"`: `'=1+1`, `"+49 30"`: `'+49 30`, `"@SUM(A1)"`: `'@SUM(A1)`, `"＝1"`: `'＝1`, `"'a"`: `''a`,
		`" =1"`: `' =1`, `"\n=1"`: "\"'\n=1\"", `"\tx"`: "\"'\tx\"", `"\rx"`: "\"'\rx\"",
		`"a,b"`: `"a,b"`, `"a\"b"`: `"a""b"`, `"a\r\nb"`: "\"a\r\nb\"", `"a;=1"`: `"a;=1"`, `"a\t=1"`: "\"a\t=1\"",
		`"\u001b[2J\u0000"`: `\x1b[2J\x00`,
	} {
		if got := csvOf(t, column(t, cell)); got != "x\n"+want+"\n" {
			t.Errorf("%s is written as %q, want %q", cell, got, want)
		}
	}
}

func FuzzWriteCSV(f *testing.F) {
	for _, seed := range []string{"", "=1", "-1", "a,\"b\"\n", " @", "'", `\.`, "\r\x1b", ";"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		cell := facts.NewText(text)
		table := &sheet.Table{Columns: []string{"a", "b"}, Rows: [][]facts.Value{{cell, cell}}}
		rows, err := csv.NewReader(strings.NewReader(csvOf(t, table))).ReadAll()
		if err != nil || len(rows) != 2 || rows[1][0] != rows[1][1] {
			t.Fatalf("read back %q and %v", rows, err)
		}
		field := rows[1][0]
		if strings.IndexAny(field, "=+-@\t\r") == 0 && !json.Valid([]byte(field)) {
			t.Errorf("%q would be a formula", field)
		}
		if utf8.ValidString(text) && printable.Text(text) == text && strings.TrimPrefix(field, "'") != text {
			t.Errorf("%q came back as %q", text, field)
		}
	})
}
