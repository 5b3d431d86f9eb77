package filter_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.org/muster/facts"
	"example.org/muster/filter"
)

func TestQuotedValues(t *testing.T) {
	for quoted, want := range map[string]string{
		`'it\'s'`:            `it's`,
		`"say \"hi\""`:       `say "hi"`,
		`"a \"b\" or c"`:     `a "b" or c`,
		`"5\" floppy disk"`:  `5" floppy disk`,
		`'it\'s "C:\dir" x'`: `it's "C:\dir" x`,
		// These have no escapes, as in release 1.0.
		`'C:\'`:         `C:\`,
		`"\\host\dir\"`: `\\host\dir\`,
		`'say \"hi\"'`:  `say \"hi\"`,
	} {
		for _, spec := range []filter.Spec{
			{Select: []string{"f(" + quoted + ").v=" + quoted}},
			{Select: []string{"(f(" + quoted + ").v=" + quoted + ")and f(" + quoted + ").v=" + quoted + "or x=''"}},
			{With: []string{"f(" + quoted + ").v=" + quoted + " f(" + quoted + ").v=" + quoted}},
		} {
			f, err := filter.Parse(spec)
			if err != nil {
				t.Errorf("%+v: %v", spec, err)
				continue
			}
			node := &filter.Node{Data: func(c filter.Call) (facts.Value, bool, error) {
				return facts.NewText(want), c.Argument == want, nil
			}}
			if verdict, _ := f.Match(node); verdict != filter.Yes {
				t.Errorf("%+v does not match %s", spec, want)
			}
		}
	}
}

func awkwardText(marks string) *rapid.Generator[string] {
	pieces := append(strings.Split(marks, ""), `\`, `\`, " ", "a", " or ", "=", ")", "(", "/", "#", "-")
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 6), func(parts []string) string {
		return strings.Join(parts, "")
	})
}

// checkArguments joins calls with these quoted arguments, and checks that each is read as its text.
func checkArguments(t *rapid.T, texts, quoted []string) {
	var terms []string
	for i, argument := range quoted {
		terms = append(terms, "f"+strings.Repeat("f", i)+"("+argument+").v="+argument)
	}
	joiner := rapid.SampledFrom([]string{" ", " and ", "or ", " /'/ ", " or a=b' or "}).Draw(t, "joiner")
	spec := filter.Spec{Select: []string{strings.Join(terms, joiner)}}
	if joiner == " " || joiner == " /'/ " {
		spec = filter.Spec{With: spec.Select}
	}
	f, err := filter.Parse(spec)
	if err != nil || len(f.Calls()) != len(texts) {
		t.Fatalf("%+v: %v", spec, err)
	}
	for i, call := range f.Calls() {
		if call.Argument != texts[i] {
			t.Fatalf("%+v: argument %d is %q, not %q", spec, i, call.Argument, texts[i])
		}
	}
}

func TestTextWithoutItsOwnQuoteHasNoEscapes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		texts := rapid.SliceOfN(awkwardText(`"`), 1, 3).Draw(t, "texts")
		var quoted []string
		for _, text := range texts {
			quoted = append(quoted, "'"+text+"'")
		}
		checkArguments(t, texts, quoted)
	})
}

func TestQuoteContainsAnyTextThatItAccepts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var texts, quoted []string
		for _, text := range append(rapid.SliceOfN(awkwardText(`'"'"`), 0, 3).Draw(t, "texts"), `'a"`) {
			if q, ok := filter.Quote(text); ok {
				texts, quoted = append(texts, text), append(quoted, q)
			}
		}
		checkArguments(t, texts, quoted)
	})
}

func TestFunctionsNamesIgnoreCase(t *testing.T) {
	functions := map[string][]string{"fstat": nil, "myDisk": nil, "Twin": nil, "twin": nil}
	for typed, want := range map[string]string{
		"FStat": "fstat", "fstat_data": "fstat", "mydisk": "myDisk", "twin": "twin", "TWIN": "Twin", "Nope": "Nope",
	} {
		if got := filter.FindFunction(functions, typed); got != want {
			t.Errorf("%s is %s, not %s", typed, got, want)
		}
	}
	for text, want := range map[string]bool{
		`FStat('/').size=1`: true, `Fact('a').value=1`: true, `a='it\'s'`: true,
		`myDisk('C:\').free=1`: false, `fact('a').value="it's"`: false,
	} {
		if got := mustParse(t, "-S", text).NeedsLooseSyntax(functions); got != want {
			t.Errorf("%s needs the loose syntax: %v", text, got)
		}
	}
	if verdict, _ := mustParse(t, "-S", "FACT('role').value=web").Match(sampleNode(t)); verdict != filter.Yes {
		t.Error("FACT() is not fact()")
	}
	if len(mustParse(t, "-S", "Input('a').value=1").InputTests()) != 1 {
		t.Error("Input() is not input()")
	}
}
