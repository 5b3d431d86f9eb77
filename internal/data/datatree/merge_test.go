package datatree

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"example.org/muster/internal/testkit/conformance"
)

func mergeAll(layers ...string) (*Node, error) {
	tree := Empty()
	for i, text := range layers {
		layer, err := Parse(fmt.Sprint("layer", i+1), []byte(text))
		if err == nil && layer.Kind == Map {
			tree, err = Merge(tree, layer)
		}
		if err != nil {
			return nil, err
		}
	}
	return tree, nil
}

func TestConformance(t *testing.T) {
	type stack struct {
		Layers []string
		Result any
	}
	// These two results are accidents of Salt's code, and may be refused.
	refused := map[int]string{
		14: "layer2:2: \"__: remove\" has nothing to remove", 19: `layer2:3: "__" has no effect here`,
	}
	for i, c := range conformance.Cases[stack](t, "stack.jsonl") {
		t.Run(fmt.Sprint("line ", i+1), func(t *testing.T) {
			tree, err := mergeAll(c.Layers...)
			if want := refused[i+1]; want != "" {
				if err == nil || !strings.HasPrefix(err.Error(), want) {
					t.Fatalf("got %v, want %s", err, want)
				}
				return
			}
			var got any
			if err := errors.Join(err, json.Unmarshal(tree.JSON(), &got)); err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(c.Result, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestMerge(t *testing.T) {
	for _, c := range []struct{ layers, want string }{
		{"a: {x: 1, l: [p]} | a: {x: 2, y: 3, l: [q]}", `{"a":{"l":["p","q"],"x":2,"y":3}}`},
		{"a: {x: 1, l: [p]} | a: {__: merge-first, x: 2, y: 3, l: [q]}", `{"a":{"l":["q","p"],"x":1,"y":3}}`},
		{"a: {x: 1, y: 2} | a: {__: remove, x: 9}", `{"a":{"y":2}}`},
		{"a: {x: 1} | a: {__: overwrite, y: 2}", `{"a":{"y":2}}`},
		{"l: [p] | l: [{__: merge-first}, q]", `{"l":["q","p"]}`},
		{"l: [1, '1', true, 1] | l: [{__: remove}, 1]", `{"l":["1",true]}`},
		{"l: [p] | l: [{__: overwrite}, q]", `{"l":["q"]}`},
		// A marker acts once, not again when a later layer goes first.
		{"a: {l: [{__: overwrite}, p]} | a: {__: merge-first, l: [q]}", `{"a":{"l":["q","p"]}}`},
		{"a: &x {k: 1}\nb: *x | a: {k: 2}", `{"a":{"k":2},"b":{"k":1}}`},
		{"a: &x {k: 1, j: 1}\nb: {k: 2, <<: *x}", `{"a":{"j":1,"k":1},"b":{"j":1,"k":2}}`},
		{
			"l: [yes, Off, 'no', y, 0644, 1.10, 2026-01-02, ~, .inf, !!str 5]",
			`{"l":[true,false,"no","y","0644",1.10,"2026-01-02",null,".inf","5"]}`,
		},
		{"---\n80: http\non: 1\n---\n", `{"80":"http","on":1}`},
	} {
		tree, err := mergeAll(strings.Split(c.layers, " | ")...)
		if err != nil || string(tree.JSON()) != c.want {
			t.Errorf("%s\ngot  %s, %v\nwant %s", c.layers, tree.JSON(), err, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 8))
	}
	for text, want := range map[string]string{
		"a: 1\na: 2":              `layer1:2: the key "a" is given twice`,
		"a: {__: merge}":          "must be merge-last",
		"a: {b: [{__: remove}]}":  "nothing to remove from",
		"a: [{b: {__: remove}}]":  "no effect here",
		"a: [[{__: overwrite}]]":  "no effect here",
		"a: 1\n---\nb: 2":         "layer1:2: a second YAML document",
		"a: {{ grains.hunter2 }}": "not templates",
		"a: *hunter2":             "begins with *",
		"a: !hunter2":             "begins with !",
		"a: \"hunter2":            "layer1: found unexpected end",
		"a: {<<: hunter2}":        "<< takes a map",
		"a: &a [*a]":              "more than 64 levels",
		bomb:                      "aliases expand past",
	} {
		_, err := mergeAll(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestFind(t *testing.T) {
	tree, err := mergeAll("l:\n- a\n- {k: 1}\n- {k: 2, j: ~}")
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"l 0": `"a"`, "l -1 k": "2", "l k": "1", "l j": "null", "l 3": "", "l -4": "", "l 0 x": "", "m x": "",
	} {
		if got := tree.Find(strings.Fields(path)).JSON(); string(got) != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}

func object(depth int) *rapid.Generator[map[string]any] {
	values := []*rapid.Generator[any]{rapid.IntRange(0, 3).AsAny(), rapid.SliceOfN(rapid.Bool(), 0, 2).AsAny()}
	if depth > 0 {
		values = append(values, object(depth-1).AsAny())
	}
	return rapid.MapOfN(rapid.SampledFrom([]string{"a", "b", "c"}), rapid.OneOf(values...), 0, 3)
}

func TestMergeFirstIsMergeLastReversed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		encode := func(v map[string]any) string { text, _ := json.Marshal(v); return string(text) }
		a, b := object(2).Draw(t, "a"), object(2).Draw(t, "b")
		want, err := mergeAll(encode(b), encode(a))
		b[markerKey] = mergeFirst
		got, err2 := mergeAll(encode(a), encode(b))
		if err != nil || err2 != nil || !bytes.Equal(got.JSON(), want.JSON()) {
			t.Fatalf("got %s, %v; want %s, %v", got.JSON(), err2, want.JSON(), err)
		}
	})
}

func FuzzMerge(f *testing.F) {
	f.Add("a: &x [1, {b: 2}]\nc: *x", "a: [{__: remove}, 1]\n<<: {d: !!int 0x1}")
	f.Fuzz(func(t *testing.T, first, second string) {
		if tree, err := mergeAll(first, second); err == nil && !json.Valid(tree.JSON()) {
			t.Errorf("not JSON: %s", tree.JSON())
		}
	})
}
