package plain

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// The inputs were written by Ruby 3.1.
var marshalCases = map[string]Value{
	"0":                     nil,
	"i\x00":                 Int(0),
	"i\x7f":                 Int(122),
	"i\x01\x7b":             Int(123),
	"i\x80":                 Int(-123),
	"i\xff\x84":             Int(-124),
	"i\xff\x00":             Int(-256),
	"i\xfe\xff\xfe":         Int(-257),
	"i\x04\xff\xff\xff\x3f": Int(1<<30 - 1),
	"l+\n\x00\x00\x00\x00\x00\x00\x00\x00@\x00": Number("1180591620717411303424"),
	"l-\b\x00\x00\x00\x00\x00\x01":              Int(-1 << 40),
	"f\b1.5":                                    Number("1.5"),
	"f\n1e100":                                  Number("1.0e+100"),
	"f\x062":                                    Number("2.0"),
	"f\binf":                                    String("Infinity"),
	"I/\x06a\x01\x06:\x06EF":                    Regexp{"a", "i"},
	"I\"\a\xC3\xA9\x06:\x06ET":                  String("é"),
	"I\"\x06\xE9\x06:\rencoding\"\x0FISO-8859-1": String("é"),
	"\"\x06\xff":              String("\xff"),
	"}\x00i\n":                Hash{},
	"I:\a\xC3\xA9\x06:\x06ET": Symbol("é"),
	"[\a:\x06a;\x00":          Array{Symbol("a"), Symbol("a")},
	"[\nI\"\x06x\x06:\x06ET@\x06f\b1.5@\a@\x06": Array{
		String("x"), String("x"), Number("1.5"), Number("1.5"), String("x"),
	},
	"[\aIu:\tTime\r\xD6\xE9\x1E\xC0@\xE2A5\x06:\tzoneI\"\bUTC\x06:\x06EF@\a": Array{
		Time{UnixMicro: 1700000000123456}, Time{UnixMicro: 1700000000123456},
	},
}

func TestReadsRubysMarshal(t *testing.T) {
	for input, want := range marshalCases {
		got, err := Marshal{}.Decode([]byte(marshalHeader + input))
		if err != nil || !cmp.Equal(got, want) {
			t.Errorf("%q: got %#v, %v; want %#v", input, got, err, want)
		}
	}
}

const psychDocument = `---
:a: x
:bin: !binary |-
  /wA=
f:
- &1
  r: !ruby/regexp /a.b/i
- *1
:n:
:s: ":x"
:t: 'true'
:id: 1e5
:time: 1970-01-01 00:00:05.000000000 Z
:a b: :c d
:fl: 1.0e+20
:y: '5.10'
:big: 1180591620717411303424
:ml: |
  a
  b
`

func TestReadsRubysYAML(t *testing.T) {
	shared := Hash{Entry("r", Regexp{"a.b", "i"})}
	want := Hash{
		Field("a", String("x")), Field("bin", String("\xff\x00")), Entry("f", Array{shared, shared}), Field("n", nil),
		Field("s", String(":x")), Field("t", String("true")), Field("id", String("1e5")),
		Field(
			"time", String("1970-01-01 00:00:05.000000000 Z"),
		), Field("a b", Symbol("c d")), Field("fl", Number("1.0e+20")),
		Field("y", String("5.10")), Field("big", Number("1180591620717411303424")), Field("ml", String("a\nb\n")),
	}
	got, err := YAML{}.Decode([]byte(psychDocument))
	if diff := cmp.Diff(Value(want), got); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}

func TestRefusesAllButPlainData(t *testing.T) {
	for input, want := range map[string]string{
		"o:\vObject\x00":        "not plain data",
		"S:\x06P\x00":           "not plain data",
		"c\vObject":             "not plain data",
		"U:\rRational[\x00":     "not plain data",
		"u:\x06X\x00":           `class "X"`,
		"C:\x06X[\x00":          "not plain data",
		"I[\x00\x06:\a@ai\x00":  "not plain data",
		"[\x06@\x00":            "contains itself",
		"@\x06":                 "out of range",
		"[\x04\xff\xff\xff\x3f": "out of range",
		"\"\xfa":                "out of range",
		"00":                    "more follows",
		"[\x06":                 "EOF",
	} {
		if _, err := (Marshal{}).Decode([]byte(marshalHeader + input)); err == nil ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", input, err, want)
		}
	}
	for _, input := range []string{
		"!ruby/object:Object {}", "- !ruby/class 'Kernel'", "a: !ruby/struct:P [1]", "!ruby/string:X a",
	} {
		if _, err := (YAML{}).Decode([]byte(input)); err == nil || !strings.Contains(err.Error(), "not plain data") {
			t.Errorf("%q: got %v", input, err)
		}
	}
}

func TestLimits(t *testing.T) {
	// Each level holds the one before it twice.
	doubled, aliased := &marshaler{out: []byte(marshalHeader)}, "- &a0 [x]\n"
	doubled.head('[', 41)
	doubled.head('[', 0)
	for i := range 40 {
		doubled.head('[', 2)
		doubled.head('@', i+1)
		doubled.head('@', i+1)
		aliased += fmt.Sprintf("- &a%d [*a%d, *a%d]\n", i+1, i, i)
	}
	nested := strings.Repeat("[\x06", 40)
	for name, c := range map[string]struct {
		codec Codec
		input string
	}{
		"links":              {Marshal{}, string(doubled.out)},
		"depth":              {Marshal{}, marshalHeader + strings.Repeat("[\x06", MaxDepth+1) + "0"},
		"depth through link": {Marshal{}, marshalHeader + "[\a" + nested + "0" + nested + "@\x06"},
		"integer":            {Marshal{}, marshalHeader + "l+\x02\x00\x04" + strings.Repeat("x", 2048)},
		"aliases":            {YAML{}, aliased},
		"alias cycle":        {YAML{}, "&a [*a]"},
		"yaml depth":         {YAML{}, strings.Repeat("[", MaxDepth+2) + strings.Repeat("]", MaxDepth+2)},
		"yaml size":          {YAML{}, strings.Repeat(" ", MaxYAML+1)},
	} {
		if _, err := c.codec.Decode([]byte(c.input)); !errors.Is(err, ErrLimit) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func values(depth int) *rapid.Generator[Value] {
	return rapid.Custom(func(t *rapid.T) Value {
		kinds := 10
		if depth == 0 {
			kinds = 8
		}
		switch rapid.IntRange(0, kinds).Draw(t, "kind") {
		case 1:
			return Bool(rapid.Bool().Draw(t, "bool"))
		case 2:
			return Int(rapid.Int64().Draw(t, "int"))
		case 3:
			return Number(new(big.Int).SetBytes(rapid.SliceOfN(rapid.Byte(), 0, 20).Draw(t, "big")).String())
		case 4:
			return float(rapid.Float64().Draw(t, "float"))
		case 5:
			return String(rapid.String().Draw(t, "text"))
		case 6:
			return String(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
		case 7:
			return Symbol(rapid.String().Draw(t, "symbol"))
		case 8:
			return Regexp{rapid.String().Draw(t, "source"), rapid.SampledFrom([]string{"", "i", "mix"}).Draw(t, "flags")}
		case 9:
			return append(Array{}, rapid.SliceOfN(values(depth-1), 0, 4).Draw(t, "array")...)
		case 10:
			return pairUp(rapid.SliceOfN(values(depth-1), 0, 6).Draw(t, "hash"))
		}
		return nil
	})
}

func TestRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := values(3).Draw(t, "value")
		for _, codec := range []Codec{Marshal{}, YAML{}} {
			encoded, err := codec.Encode(want)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := codec.Decode(encoded); err != nil || !cmp.Equal(got, want) {
				t.Fatalf("%T wrote %q and read %#v, %v", codec, encoded, got, err)
			}
		}
	})
}

func TestJSON(t *testing.T) {
	got := ToJSON(Hash{Field("a", Array{Symbol("b"), nil, Number("1.5")}), {Int(2), Regexp{"x", "i"}}})
	if want := `{"a":["b",null,1.5],"2":"/x/i"}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
	v, err := FromJSON([]byte(`{"z":[1e3,12345678901234567890,"x"],"a":{}}`))
	want := Hash{Entry("z", Array{Number("1000.0"), Number("12345678901234567890"), String("x")}), Entry("a", Hash{})}
	if err != nil || !cmp.Equal(v, Value(want)) {
		t.Errorf("got %#v, %v", v, err)
	}
}

func FuzzMarshal(f *testing.F) {
	for input := range marshalCases {
		f.Add([]byte(marshalHeader + input))
	}
	f.Fuzz(func(t *testing.T, input []byte) { checkAccepted(t, Marshal{}, input) })
}

func FuzzYAML(f *testing.F) {
	f.Add([]byte(psychDocument))
	f.Fuzz(func(t *testing.T, input []byte) { checkAccepted(t, YAML{}, input) })
}

// checkAccepted requires of any accepted input that it is bounded, is JSON, and
// survives being written and read again.
func checkAccepted(t *testing.T, codec Codec, input []byte) {
	v, err := codec.Decode(input)
	if err != nil {
		return
	}
	asJSON := ToJSON(v)
	if !json.Valid(asJSON) || len(asJSON) > 12*newBudget(len(input)).bytes {
		t.Fatalf("%d bytes gave %d bytes of JSON: %.200s", len(input), len(asJSON), asJSON)
	}
	encoded, err := codec.Encode(v)
	if err != nil {
		t.Fatal(err)
	}
	again, err := codec.Decode(encoded)
	if errors.Is(err, ErrLimit) { // A string's encoding takes one more level.
		return
	}
	if err != nil || string(ToJSON(again)) != string(asJSON) {
		t.Fatalf("wrote %q and read %#v, %v; want %#v", encoded, again, err, v)
	}
}
