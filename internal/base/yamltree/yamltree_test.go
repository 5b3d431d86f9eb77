package yamltree

import (
	"errors"
	"fmt"
	"math/rand"
	"reflect"
	"strings"
	"testing"
	"testing/quick"

	"go.yaml.in/yaml/v3"
)

// expand converts a resolved tree to maps, lists and strings.
func expand(n *yaml.Node) (any, error) {
	switch n.Kind {
	case yaml.ScalarNode:
		return n.Value, nil
	case yaml.SequenceNode:
		items := []any{}
		for _, child := range n.Content {
			item, err := expand(child)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return items, nil
	}
	entries, err := Entries(n, KeyRules{})
	fields := map[string]any{}
	for i := 0; err == nil && i < len(entries); i++ {
		fields[entries[i].Name], err = expand(entries[i].Value)
	}
	return fields, err
}

func read(text string, options Options) (any, error) {
	root, err := Parse([]byte(text), options)
	if root == nil {
		return nil, err
	}
	return expand(root)
}

// randomDocument writes a list of anchored maps, which name and merge earlier ones.
func randomDocument(r *rand.Rand) string {
	var text strings.Builder
	for i := range 1 + r.Intn(6) {
		var fields []string
		for _, key := range r.Perm(5)[:r.Intn(5)] {
			value := fmt.Sprintf("v%d", r.Intn(100))
			if i > 0 && r.Intn(3) == 0 {
				value = fmt.Sprintf("[*m%d, %s]", r.Intn(i), value)
			}
			fields = append(fields, fmt.Sprintf("k%d: %s", key, value))
		}
		if i > 0 && r.Intn(2) == 0 {
			fields = append(fields, fmt.Sprintf("<<: [*m%d, *m%d]", r.Intn(i), r.Intn(i)))
		}
		r.Shuffle(len(fields), func(a, b int) { fields[a], fields[b] = fields[b], fields[a] })
		fmt.Fprintf(&text, "- &m%d {%s}\n", i, strings.Join(fields, ", "))
	}
	return text.String()
}

func TestAliasesAndMergesAgreeWithTheLibrary(t *testing.T) {
	agrees := func(seed int64) bool {
		text := randomDocument(rand.New(rand.NewSource(seed)))
		var want any
		wantErr := yaml.Unmarshal([]byte(text), &want)
		got, err := read(text, Options{})
		if err != nil || wantErr != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s\ngot  %v, %v\nwant %v, %v", text, got, err, want, wantErr)
		}
		return !t.Failed()
	}
	if err := quick.Check(agrees, &quick.Config{MaxCount: 500, Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

func TestMistakesHaveAReasonAndALine(t *testing.T) {
	limits := Options{MaxDepth: 3, MaxAliasBytes: 20, ValueBytes: 9}
	for text, want := range map[string]*Error{
		"":                              nil,
		"---\n---\na: b\n---\n":         nil,
		"[[[a]]]":                       nil,
		"- &a x\n- *a\n- *a":            nil,
		"- &a [[x]]\n- [*a]":            {OverLimit, 2, "nested more than 3 levels"},
		"[[[[]]]]":                      {OverLimit, 1, "nested more than 3 levels"},
		"&a\n- *a":                      {OverLimit, 2, "nested more than 3 levels"},
		"- &a x\n- *a\n- *a\n- *a":      {OverLimit, 4, "aliases expand past"},
		"a: b\n---\nc: d":               {Invalid, 2, "a second YAML document"},
		"a: b\na: c":                    {Invalid, 2, `"a" is given twice`},
		"a: b\n<<: hunter2":             {Invalid, 2, "<< takes a map"},
		"a: b\n[c]: d":                  {NonScalarKey, 2, "a key must be text"},
		"a: b\nc: hunter2\nd: e: f":     {Syntax, 3, "mapping values"},
		"a:\n\tb: hunter2":              {Syntax, 2, "line 2 is indented with a tab"},
		"```yaml\na: b\n```":            {Syntax, 0, "code fence on line 1"},
		"a:\u00a0hunter2\nb: c":         {Syntax, 2, "line 1 has a no-break space"},
		"password: *hunter2\nother: 12": {Syntax, 0, "an alias names no anchor"},
	} {
		_, err := read(text, limits)
		got, _ := errors.AsType[*Error](err)
		switch {
		case want == nil && err == nil:
		case want == nil, got == nil, got.Reason != want.Reason, got.Line != want.Line,
			!strings.Contains(got.Message, want.Message), strings.Contains(got.Message, "hunter2"):
			t.Errorf("%q: got %#v, want %#v", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a: &a {b: c}\nd: {<<: *a}", "&a [*a]", "&a ~\n---\n*a", "- &a [x]\n- [*a, *a]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		limits := Options{MaxDepth: 8, MaxAliasBytes: 1000}
		root, err := Parse([]byte(text), limits)
		if _, ok := errors.AsType[*Error](err); err != nil && !ok {
			t.Fatalf("the error is a %T", err)
		}
		if root == nil {
			return
		}
		// One byte of text, such as "?", can stand for a map with a null key and value.
		budget := 3*len(text) + limits.MaxAliasBytes
		var walk func(n *yaml.Node, depth int)
		walk = func(n *yaml.Node, depth int) {
			budget--
			if n.Kind == yaml.AliasNode || depth > limits.MaxDepth || budget < 0 {
				t.Fatalf("line %d: kind %v at depth %d, with a budget of %d", n.Line, n.Kind, depth, budget)
			}
			for _, child := range n.Content {
				walk(child, depth+1)
			}
		}
		walk(root, 0)
		_, _ = expand(root) // It may refuse the keys, but it must not panic.
	})
}
