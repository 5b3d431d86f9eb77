package puppettype_test

import (
	"encoding/json"
	"fmt"
	"math/rand"
	"strconv"
	"strings"
	"testing"
	"testing/quick"

	"example.org/muster/internal/base/puppettype"
)

const refused = ""

func conversions() [][3]string {
	return [][3]string{
		{`String`, `"007"`, `"007"`},
		{`String`, `7`, refused},
		{`String[1]`, `""`, refused},
		{`String[1, 2]`, `"éé"`, `"éé"`},
		{`String[Integer[0, 2]]`, `"abc"`, refused},
		{`Any`, `"true"`, `"true"`},
		{`Data`, `{"a": [1, null]}`, `{"a":[1,null]}`},
		{`Scalar`, `[1]`, refused},
		{`Integer`, `"010"`, `10`},
		{`Integer`, `"1.0"`, refused},
		{`Integer`, `"9007199254740993"`, `9007199254740993`},
		{`Integer`, `"9223372036854775808"`, refused},
		{`Integer[-1, 0x10]`, `"16"`, `16`},
		{`Integer[default, 010]`, `"9"`, refused},
		{`Integer[5]`, `"6"`, `6`},
		{`Float`, `"2"`, `2.0`},
		{`Float[0.5, 1e1]`, `"0.25"`, refused},
		{`Float`, `"NaN"`, refused},
		{`Numeric`, `"2"`, `2`},
		{`Boolean`, `"yes"`, `true`},
		{`Boolean`, `"0"`, `false`},
		{`Boolean[true]`, `"false"`, refused},
		{`Enum[start, 'stop', "re\"start",]`, `"re\"start"`, `"re\"start"`},
		{`Enum[start]`, `"Start"`, refused},
		{`Enum[start]`, `"\"start\""`, refused},
		{`Enum[start, true]`, `"Start"`, `"Start"`},
		{`Enum['1', 'true']`, `"1"`, `"1"`},
		{`Optional[String]`, `"null"`, `"null"`},
		{`Optional[Integer]`, `"null"`, `null`},
		{`Optional[a]`, `"b"`, refused},
		{`NotUndef`, `null`, refused},
		{`Variant[Integer, String]`, `"5"`, `"5"`},
		{`Variant[Integer, Enum[all]]`, `"5"`, `5`},
		{`Variant[Boolean, Integer]`, `"1"`, `1`},
		{`Variant[Regexp, String]`, `"a"`, `"a"`},
		{`Sensitive[String[1]]`, `"a"`, `"a"`},
		{`Array[Integer]`, `"[1, 2]"`, `[1,2]`},
		{`Array[Integer]`, `["1"]`, refused},
		{`Array[String]`, `"a,b"`, refused},
		{`Array[String, 1]`, `[]`, refused},
		{`Array[1, 1]`, `[{}]`, `[{}]`},
		{`Tuple[String, Integer]`, `["a", 1, 2]`, refused},
		{`Tuple[String, Integer, 1]`, `["a", 1, 2]`, `["a",1,2]`},
		{`Hash[Enum[b, a], Integer, 1]`, `{"b": 1, "a": 2}`, `{"b":1,"a":2}`},
		{`Hash[Enum[a], Integer]`, `{"b": 1}`, refused},
		{`Hash[String, Integer]`, `{"a": "x", "a": 1}`, refused},
		{`Collection[1]`, `{}`, refused},
		{`Struct[{a => String, Optional[b] => Integer, c => Optional[String]}]`, `{"a": ""}`, `{"a":""}`},
		{`Struct[{a => String}]`, `{"a": "", "b": 1}`, refused},
		{`Struct[{Optional[a] => String}]`, `{"a": null}`, refused},
		{`Struct[{NotUndef[a] => Optional[String]}]`, `{}`, refused},
		{`Pattern[/\A\h+\z/, '^x']`, `"xy"`, `"xy"`},
		{`Pattern[/\A[\h-]{,3}\Z/]`, `"f-0"`, `"f-0"`},
		{`Pattern[/^\/[[:alpha:]]+$/]`, `"/etc"`, `"/etc"`},
		{`Pattern[/^[a-z]+$/]`, `"ok\n; reboot"`, refused},
		{`Pattern[/(?m:\Aa.b\z)/]`, `"a\nb"`, `"a\nb"`},
		{"::Variant[ # a comment\n  Undef,\r\n  INTEGER\n]", `"1"`, `1`},
	}
}

func TestConvert(t *testing.T) {
	for _, c := range conversions() {
		parsed, err := puppettype.Parse(c[0], nil)
		if err != nil {
			t.Errorf("%s: %v", c[0], err)
			continue
		}
		got, err := parsed.Convert(json.RawMessage(c[1]))
		if string(got) != c[2] || (err != nil) != (c[2] == refused) {
			t.Errorf("%s of %s: got %s, %v; want %q", c[0], c[1], got, err, c[2])
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		``:                            "expected a type",
		`string`:                      "capital letter",
		`Strng`:                       "there is no type Strng",
		`Stdlib::Port`:                "there is no type Stdlib::Port",
		`Optional[String`:             "expected a comma or ], found the end",
		`String]`:                     "expected the end",
		`Array[]`:                     "nothing between its brackets",
		`Enum[1, 2]`:                  "put each value in quotes",
		`Enum['a]`:                    "no closing quote",
		`Integer[2, 1]`:               "minimum is above",
		`Integer[1.5]`:                "cannot take 1.5",
		`Hash[String]`:                "one for its values",
		`Struct[{a}]`:                 "expected =>",
		`Struct[{a => }]`:             "no value",
		`Pattern[/(?!a)/]`:            "look-around",
		`Pattern[/[a-z&&[^b]]/]`:      "character classes",
		strings.Repeat("Array[", 100): "nested too deeply",
	} {
		if _, err := puppettype.Parse(text, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", text, err, want)
		}
	}
}

// example makes a type, a value that has it, and one that does not.
func example(r *rand.Rand, depth int) (text, good, bad string) {
	n := r.Intn(200) - 100
	word := strconv.Quote([]string{"a", "it's", "1", "true", "x]y, z", `\`}[r.Intn(6)])
	if depth == 0 {
		leaves := [][3]string{
			{fmt.Sprintf("Integer[%d,%d]", n, n+5), strconv.Itoa(n + r.Intn(6)), strconv.Itoa(n + 6)},
			{fmt.Sprintf("Float[ %d.5 ]", n), fmt.Sprintf("%d.5", n), fmt.Sprintf("%d.5", n-2)},
			{"Enum[" + word + "]", word, `"other"`},
			{"String[1, default]", word, `""`},
			{`Pattern[/\A\d+\z/]`, `"12"`, `"12\n"`},
			{"Boolean", "false", `"false"`},
		}
		leaf := leaves[r.Intn(len(leaves))]
		return leaf[0], leaf[1], leaf[2]
	}
	text, good, bad = example(r, depth-1)
	shapes := [][2]string{
		{"Optional[%s]", "%s"}, {"Variant[Undef,\n%s,]", "%s"}, {"Array[%s, 1]", "[%s]"},
		{"Tuple[Undef, %s]", "[null,%s]"}, {"Hash[String,%s]", "{" + word + ":%s}"},
		{"Struct[{" + word + "=>%s}]", "{" + word + ":%s}"},
	}
	shape := shapes[r.Intn(len(shapes))]
	return fmt.Sprintf(shape[0], text), fmt.Sprintf(shape[1], good), fmt.Sprintf(shape[1], bad)
}

func TestATypeAndItsTextAcceptTheSameValues(t *testing.T) {
	holds := func(seed int64) bool {
		r := rand.New(rand.NewSource(seed))
		text, good, bad := example(r, r.Intn(5))
		for range 2 {
			parsed, err := puppettype.Parse(text, nil)
			if err != nil || !parsed.Accepts([]byte(good)) || parsed.Accepts([]byte(bad)) {
				t.Logf("%s with %s and %s: %v", text, good, bad, err)
				return false
			}
			typed := []byte(good)
			if !strings.HasPrefix(good, `"`) {
				typed, _ = json.Marshal(good)
			}
			if got, err := parsed.Convert(typed); string(got) != good {
				t.Logf("%s converts %s to %s: %v", text, typed, got, err)
				return false
			}
			text = parsed.String()
		}
		return true
	}
	if err := quick.Check(holds, &quick.Config{MaxCount: 2000, Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

func FuzzParseAndConvert(f *testing.F) {
	for _, c := range conversions() {
		f.Add(c[0], c[1])
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		parsed, err := puppettype.Parse(text, nil)
		if err != nil {
			return
		}
		again, err := puppettype.Parse(parsed.String(), nil)
		if err != nil || again.String() != parsed.String() || again.Kind() != parsed.Kind() {
			t.Fatalf("%s does not read back: %v", parsed, err)
		}
		converted, err := parsed.Convert([]byte(value))
		if err != nil {
			return
		}
		twice, err := again.Convert(converted)
		if !parsed.Accepts(converted) || string(twice) != string(converted) {
			t.Fatalf("%s converts %s to %s, and that to %s: %v", parsed, value, converted, twice, err)
		}
	})
}
