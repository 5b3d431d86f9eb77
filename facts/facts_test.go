package facts_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.org/muster/facts"
)

func parse(t testing.TB, text string) facts.Set {
	t.Helper()
	set, err := facts.Parse([]byte(text))
	if err != nil {
		t.Fatalf("Parse(%q): %v", text, err)
	}
	return set
}

func encode(t testing.TB, set facts.Set) string {
	t.Helper()
	data, err := set.MarshalJSON()
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestParse(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"digits as written": {
			"a: 5.10\nb: '5.10'\nc: 007\nd: 0x1F\ne: -3\nf: .inf",
			`{"a":5.10,"b":"5.10","c":"007","d":"0x1F","e":-3,"f":".inf"}`,
		},
		"other scalars": {
			"a: True\nb: yes\nc: ~\nd: 2024-01-02\ne:", `{"a":true,"b":"yes","c":null,"d":"2024-01-02","e":null}`,
		},
		"JSON": {
			"\uFEFF{\n\t\"b\": [1, {\"c\": \"\\u00e9\\/\"}], \"a\": 1.50\r\n}", `{"a":1.50,"b":[1,{"c":"é/"}]}`,
		},
		"last repeat wins": {"a: 1\na: 2", `{"a":2}`},
		"nothing":          {"# none\n---\n", `{}`},
		"puppet facts":     {`{"name":"n","values":{"a":1},"timestamp":"t","expiration":"e"}`, `{"a":1}`},
		"a fact named so":  {`{"role":"web","values":{"a":1}}`, `{"role":"web","values":{"a":1}}`},
		"Ruby tags": {
			"--- !ruby/object:Puppet::Node::Facts\nname: n\nvalues:\n  !ruby/sym _timestamp: " +
				"2014-01-01 10:00:00.1 +00:00\n  :role: web\n  ip6: ::1\n  raw: !binary aGk=\n",
			`{"_timestamp":"2014-01-01 10:00:00.1 +00:00","ip6":"::1","raw":"hi","role":"web"}`,
		},
		"aliases and merges": {
			"a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {z: 3, <<: [*a, *b]}",
			`{"a":{"x":1,"y":1},"b":{"y":2,"z":2},"c":{"x":1,"y":1,"z":3}}`,
		},
	} {
		if got := encode(t, parse(t, c.text)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	laughs := "l0: &l0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		laughs += fmt.Sprintf("l%d: &l%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*l%d, ", i-1), 9))
	}
	deep := strings.Repeat("[", 70) + strings.Repeat("]", 70)
	for text, want := range map[string]string{
		"- a\n- b":                    "line 1: facts must be a map",
		"[1]":                         "must be a map",
		"command not found":           "must be a map",
		"a: 1\nb: [2\n":               "line",
		`{"a": 1, "b": "cu`:           "unexpected end",
		"a: 1\n---\nb: 2":             "line 2: a second YAML document",
		"[a]: 1":                      "line 1: a key must be text",
		"a: {<<: 1}":                  "<< takes a map",
		"a: " + deep:                  "64 levels",
		`{"a":` + deep + "}":          "64 levels",
		"a: &a [*a]":                  "64 levels",
		laughs:                        "aliases expand",
		strings.Repeat(" ", 16<<20+1): "16 MiB",
	} {
		if _, err := facts.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%.40q) = %v, want an error with %q", text, err, want)
		}
	}
}

func TestLookup(t *testing.T) {
	set := parse(t,
		`{"a.b":"flat","a":{"b":"nested","c":[10,{"d":null}]},"if":{"eth0":{"ip":"x"},"eth0.100":{"ip":"vlan"}}}`)
	for path, want := range map[string]string{
		"a.b": "flat", "a.c.0": "10", "a.c.1.d": "", "a.c.1": `{"d":null}`, "if.eth0.ip": "x", "if.eth0.100.ip": "vlan",
	} {
		if got, ok := set.Lookup(path); !ok || got.String() != want {
			t.Errorf("Lookup(%q) = %q, %v; want %q", path, got, ok, want)
		}
	}
	for _, path := range []string{
		"", ".", "A", "a.", "a.b.c", "a.c.2", "a.c.-1", "a.c.1x1", "a.c.99999999999999999999",
	} {
		if got, ok := set.Lookup(path); ok {
			t.Errorf("Lookup(%q) found %q", path, got)
		}
	}
	if n := testing.AllocsPerRun(10, func() { set.Lookup("a.c.1.d"); set.Lookup("a.c.x") }); n != 0 {
		t.Errorf("Lookup allocates %v times", n)
	}
}

func TestMergeReplacesTopLevelFacts(t *testing.T) {
	got := facts.Merge(parse(t, "os: {a: 1}\nb: 1"), facts.Set{}, parse(t, "os: {c: 2}"))
	if want := parse(t, "b: 1\nos: {c: 2}"); got != want {
		t.Errorf("got %s", encode(t, got))
	}
	if facts.Merge(parse(t, "{}")) != (facts.Set{}) {
		t.Error("an empty merge is not the zero Set")
	}
}

// agree checks the package's JSON reader against the standard library's.
func agree(t interface{ Fatalf(string, ...any) }, data []byte) {
	decode := func(data []byte) (tree any) {
		d := json.NewDecoder(bytes.NewReader(data))
		d.UseNumber()
		if err := d.Decode(&tree); err != nil {
			t.Fatalf("%q: %v", data, err)
		}
		return tree
	}
	var v facts.Value
	if err := v.UnmarshalJSON(data); err != nil {
		t.Fatalf("%q: %v", data, err)
	}
	if again, _ := v.MarshalJSON(); !reflect.DeepEqual(decode(again), decode(data)) {
		t.Fatalf("%q became %q", data, again)
	}
}

func tree(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{
		rapid.String().AsAny(), rapid.Int64().AsAny(), rapid.Float64().AsAny(), rapid.Bool().AsAny(),
		rapid.Just[any](nil),
	}
	if depth > 0 {
		inner := tree(depth - 1)
		kinds = append(kinds, rapid.SliceOfN(inner, 0, 4).AsAny(), rapid.MapOfN(rapid.String(), inner, 0, 4).AsAny())
	}
	return rapid.OneOf(kinds...)
}

func TestJSONAgreesWithTheStandardLibrary(t *testing.T) {
	generator := tree(3)
	for seed := range 500 {
		data, err := json.MarshalIndent(generator.Example(seed), "", strings.Repeat("\t", seed%2))
		if err != nil {
			t.Fatal(err)
		}
		agree(t, data)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a: &a [1, {b: c}]\nd: *a", `{"a":[1.0,"\"",null]}`, "--- !x\n:a: !binary aGk="} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		set, err := facts.Parse(data)
		if err != nil {
			return
		}
		var again facts.Set
		if err := json.Unmarshal([]byte(encode(t, set)), &again); err != nil || again != set {
			t.Fatalf("%s came back as %s: %v", encode(t, set), encode(t, again), err)
		}
	})
}

func BenchmarkUnmarshal(b *testing.B) {
	host := map[string]string{}
	for i := range 200 {
		host[fmt.Sprint("fact_name_", i)] = fmt.Sprint("value ", i)
	}
	data, _ := json.Marshal(host)
	b.Run("Set", func(b *testing.B) {
		for b.Loop() {
			if err := new(facts.Set).UnmarshalJSON(data); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("baseline map", func(b *testing.B) {
		for b.Loop() {
			if err := json.Unmarshal(data, new(map[string]any)); err != nil {
				b.Fatal(err)
			}
		}
	})
}
