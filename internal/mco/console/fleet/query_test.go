package fleet

import (
	"encoding/json"
	"errors"
	"math/rand"
	"reflect"
	"strings"
	"testing"
	"testing/quick"

	"example.org/muster/facts"
	"example.org/muster/filter"
)

func TestParseQuery(t *testing.T) {
	for text, want := range map[string]filter.Spec{
		"  ":                          {},
		`city="New -C York" or a`:     {Select: []string{`city="New -C York" or a`}},
		"offset > -5":                 {Select: []string{"offset > -5"}},
		"a or b -A service --wi /^w/": {Select: []string{"a or b"}, Agents: []string{"service"}, Identities: []string{"/^w/"}},
		`-F city="New York" -C x`:     {Facts: []string{"city=New York"}, Classes: []string{"x"}},
		`-F name=O'Brien -C x`:        {Facts: []string{"name=O'Brien"}, Classes: []string{"x"}},
		`-S "a and b" -W c d`:         {Select: []string{"a and b"}, With: []string{"c d"}},
		`-S city="New York"`:          {Select: []string{`city="New York"`}},
	} {
		q, err := ParseQuery(text)
		if err != nil || !reflect.DeepEqual(q.Spec, want) {
			t.Errorf("%q gives %+v and %v, want %+v", text, q.Spec, err, want)
		}
	}
}

func TestQueryErrorsHaveTheirPosition(t *testing.T) {
	for _, marked := range []string{
		"a and[]", "  é=ü [b] and c", "a -C [/x]", `-S "a [b"]`, "a [--all]", "[-Frole=web]", "a -I[]",
	} {
		_, err := ParseQuery(strings.NewReplacer("[", "", "]", "").Replace(marked))
		e, ok := errors.AsType[*QueryError](err)
		if !ok || e.Before+"["+e.At+"]"+e.After != marked {
			t.Errorf("%s gives %#v", marked, err)
		}
	}
}

// awkwardText is made of pieces that mean something in a query.
type awkwardText string

func (awkwardText) Generate(r *rand.Rand, _ int) reflect.Value {
	pieces := []string{"a", "é", "1", " ", "-C", " -I ", "'", `"`, "/", `\`, "(", ")", "=", "~", "!", "\n", "not", ".", "*", "…"}
	var text string
	for range r.Intn(5) {
		text += pieces[r.Intn(len(pieces))]
	}
	return reflect.ValueOf(awkwardText(text))
}

func TestFactQuerySelectsItsValue(t *testing.T) {
	matches := func(text, name, value string) bool {
		q, err := ParseQuery(text)
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		encoded, _ := json.Marshal(map[string]string{name: value}) // Text always encodes.
		set, err := facts.Parse(encoded)
		if err != nil {
			t.Fatal(err)
		}
		parsed, _ := filter.Parse(q.Spec) // ParseQuery has checked it.
		verdict, _ := parsed.Match(&filter.Node{Facts: set})
		return verdict == filter.Yes
	}
	property := func(value awkwardText, oddName bool) bool {
		name := map[bool]string{false: "motd", true: "mountpoints./var log"}[oddName]
		text := FactQuery(name, string(value))
		return matches(text, name, string(value)) && !matches(text, name, "x"+string(value)) &&
			!matches(text, name, string(value)+"x")
	}
	for _, long := range []string{strings.Repeat("k", 300), "k" + strings.Repeat("😀", 100)} {
		if !matches(FactQuery("motd", cut(long)), "motd", long) {
			t.Errorf("%q is not selected by its start", long)
		}
	}
	if err := quick.Check(property, &quick.Config{MaxCount: 3000, Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

func TestFactNameAddsNothingToItsQuery(t *testing.T) {
	property := func(name awkwardText) bool {
		text := FactQuery("x"+string(name)+`").exists=true or fstat("/etc/hosts").present=1 or fact("y`, "1")
		q, err := ParseQuery(text)
		return err == nil && !q.CallsFunctions && (text == "" || len(q.Spec.Select) == 1)
	}
	if err := quick.Check(property, &quick.Config{MaxCount: 1000, Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

func FuzzParseQuery(f *testing.F) {
	f.Add(`role=web and not /x/ -F city="New York" -S 'a or' -I`)
	f.Add("\xff\xff -C '/\xff")
	f.Fuzz(func(t *testing.T, text string) {
		q, err := ParseQuery(text)
		if e, ok := errors.AsType[*QueryError](err); ok && e.Before+e.At+e.After != text || !ok && err != nil {
			t.Errorf("the error %#v is not a place in the text", err)
		}
		if err == nil && q.Spec.IsZero() != (q.Text == "") {
			t.Errorf("%q selects every node", text)
		}
	})
}
