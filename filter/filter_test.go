package filter_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.org/muster/facts"
	"example.org/muster/filter"
)

func sampleNode(t testing.TB) *filter.Node {
	t.Helper()
	set, err := facts.Parse([]byte(`
role: web
city: New York
kernel: '5.10'
release: 5.15.0-107-generic
booted: 2024-01-15 10:00:00
load: 5.10
offset: -5
rack: '08'
serial: 9007199254740993
root: /srv/app
nothing: ~
ports: [22, 443]
none: []
os: {family: Debian, release: {major: '12'}}
`))
	if err != nil {
		t.Fatal(err)
	}
	return &filter.Node{
		Identity: "web1.lab", Facts: set, Classes: []string{"apache", "role::web"}, Agents: []string{"rpcutil"},
	}
}

func mustParse(t testing.TB, args ...string) *filter.Filter {
	t.Helper()
	f, err := parseArgs(args)
	if err != nil {
		t.Fatalf("%q: %v", args, err)
	}
	return f
}

func TestMatch(t *testing.T) {
	node := sampleNode(t)
	for want, items := range map[filter.Verdict][]string{
		filter.Yes: {
			"-F kernel>5.4", "-F load<5.4", "-F load=5.10", "-F kernel>=5.10.0", "-F offset<-4.5", "-F rack<10",
			"-F rack>7.5",
			"-F serial>9007199254740992", "-F city = New York", "-F root=/srv/app", "-F role=~^w", "-F role!=/^db/",
			"-F ports=443", "-F ports>400", "-F ports!=80", "-F none!=x", "-F ports.0=22", "-F os=family",
			"-F os.release.major>=9", "-F release>5.15.0-91", "-F release<=5.15", "-F booted>2024-01-15", "-F role>db",
			"-A rpcutil", "-A /^rpc/", "-I /^web/", "-C /::web$/", "-W apache role=web root=/srv/app",
			`-W city="New York" /^apa/`,
			`-S nothing=""`, "-S not missing!=x", "-S nginx and x=1 or apache", "-S (role=/^(web|db)$/)",
			`-S root=/^\/srv\//`,
			"-S fact('os.release.major').value>9", "-S fact('missing').exists=false",
			"-S fact(os).value_encoding='application/json'",
			"-S apache or f().x=1", "-S apache\n\tand\nrole=web",
		},
		filter.No: {
			"-F kernel=5.1", "-F load>5.4", "-F missing!=x", "-F ports!=22", "-F nothing<5", "-F role=Web", "-F none=x",
			"-A service", "-I web1", "-C role", "-S not apache and role=web", "-S fact('missing').value!=x",
			"-S f().x=1 and nginx", "-F role>5", "-F role>=1.0-1", "-F release<5.4", "-F release>5.15",
		},
		filter.Unknown: {"-S f().x=1", "-S not f('a b').x=1 and apache", "-W apache f().x=1"},
	} {
		for _, item := range items {
			f := mustParse(t, item[:2], item[3:])
			if got, err := f.Match(node); got != want || err != nil {
				t.Errorf("%s: got %v, %v; want %v", item, got, err, want)
			}
			if strings.Contains(item, "/") || strings.Contains(item, "~") {
				continue // The regexp package keeps its own pool, which a collection empties.
			}
			if n := testing.AllocsPerRun(5, func() { _, _ = f.Match(node) }); n != 0 {
				t.Errorf("%s allocates %v times", item, n)
			}
		}
	}
}

func TestErrorsGiveThePosition(t *testing.T) {
	for _, c := range []struct {
		item    string
		column  int
		message string
	}{
		{"-S apache and", 11, "found the end"},
		{"-S zürich php", 8, `expected "and" or "or", found "php"`},
		{"-S a and (b or c", 7, "never closed"},
		{"-S a)", 2, "closes nothing"},
		{"-S a && b", 3, `found "&&"`},
		{"-S a=1&&b=2", 4, "in quotes"},
		{"-S role!= and b", 8, "expected a value"},
		{"-S a='b", 3, "quote is never closed"},
		{"-S a=/b/i", 3, "no closing /"},
		{"-S f('x')", 7, "expected a field"},
		{"-S f('x').y", 9, "expected a comparison"},
		{"-S f('x', 'y').z=1", 6, "one argument"},
		{"-S fact('x').val=1", 11, "has the fields"},
		{"-S " + strings.Repeat("(", 65) + "a" + strings.Repeat(")", 65), 66, "64 levels"},
		{"-S " + strings.Repeat("!", 60000) + "a", 66, "64 levels"},
		{"-S " + strings.Repeat("/a{1000}/ or ", 200) + "a", 1 + 99*13, "repeat too much"},
		{"-F role", 5, "expected one of"},
		{"-F role!==web", 5, "not an operator"},
		{"-F role!=~web", 5, "not an operator"},
		{"-F role>/a/", 6, "a pattern goes with"},
		{"-F role=/(?=a)/", 6, "bad pattern"},
		{"-F f('x').y=1", 1, "need -S"},
		{"-F a=\xff", 3, "not UTF-8"},
		{"-I //", 1, "pattern is empty"},
		{"-I /web", 1, "no closing /"},
		{"-C  ", 1, "empty"},
		{"-W apache or php", 8, "need -S"},
		{"-W !apache", 1, "need -S"},
		{"-W role!= apache", 7, "expected a value"},
		{"-W host=/^db", 6, "no closing /"},
	} {
		_, err := parseArgs([]string{c.item[:2], c.item[3:]})
		bad, ok := errors.AsType[*filter.SyntaxError](err)
		if !ok || bad.Column != c.column || !strings.Contains(bad.Message, c.message) || bad.Flag != c.item[:2] ||
			len(err.Error()) > 300 {
			t.Errorf("%.40s: got %v; want column %d and %q", c.item, err, c.column, c.message)
		}
	}
}

func TestSizeLimitCountsAllItems(t *testing.T) {
	half := strings.Repeat("a", 32<<10)
	if _, err := filter.Parse(filter.Spec{Classes: []string{half}, With: []string{half}}); err != nil {
		t.Error(err)
	}
	if _, err := filter.Parse(filter.Spec{
		Classes: []string{half}, With: []string{half, "a"},
	}); err == nil || !strings.Contains(err.Error(), "64 KiB") {
		t.Errorf("got %v", err)
	}
}

func TestDataIsAskedOnlyWhenItDecides(t *testing.T) {
	broken := errors.New("broken")
	for _, c := range []struct {
		text  string
		want  filter.Verdict
		asked string
		err   error
	}{
		{"up().n=1 and nginx", filter.No, "", nil},
		{"up().n=1 or apache", filter.Yes, "", nil},
		{"(bad().n=1 and nginx) or up('x').n>0", filter.Yes, "up('x').n", nil},
		{"up().n=2 and bad().n=1", filter.No, "up().n", nil},
		{"up().absent!=1", filter.No, "up().absent", nil},
		{"not bad().n=1", filter.No, "bad().n", broken},
		{"bad().n=1 or up().n=1", filter.No, "bad().n", broken},
	} {
		node, asked := sampleNode(t), ""
		node.Data = func(call filter.Call) (facts.Value, bool, error) {
			asked += call.String()
			if call.Function == "bad" {
				return facts.Value{}, false, broken
			}
			return facts.NewInt(1), call.Field == "n", nil
		}
		if got, err := mustParse(t, "-S", c.text).Match(node); got != c.want || asked != c.asked ||
			!errors.Is(err, c.err) {
			t.Errorf("%s: got %v, %v after asking %q", c.text, got, err, asked)
		}
	}
}

func TestCalls(t *testing.T) {
	got := mustParse(t, "-S",
		`service("it's").status=running and fact('a').value=1 or puppet().enabled=true and puppet().enabled!=x`).Calls()
	if want := []filter.Call{{"service", "it's", "status"}, {"puppet", "", "enabled"}}; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

type formula struct {
	text  string
	value bool
	level int // How tightly it binds: or 0, and 1, anything else 2.
}

func (f formula) at(level int) string {
	if f.level < level {
		return "(" + f.text + ")"
	}
	return f.text
}

func formulas(depth int) *rapid.Generator[formula] {
	terms := rapid.SampledFrom([]formula{
		{"apache", true, 2}, {"nginx", false, 2}, {"role = web", true, 2}, {"/^x/", false, 2}, {"f().n=1", true, 2},
		{"f('a').n>1", false, 2},
	})
	if depth == 0 {
		return terms
	}
	inner := formulas(depth - 1)
	return rapid.Custom(func(t *rapid.T) formula {
		a, b := inner.Draw(t, "a"), inner.Draw(t, "b")
		return rapid.SampledFrom([]formula{
			a, {"not " + a.at(2), !a.value, 2}, {"!" + a.at(2), !a.value, 2},
			{a.at(1) + " and " + b.at(1), a.value && b.value, 1}, {a.text + " or " + b.text, a.value || b.value, 0},
		}).Draw(t, "form")
	})
}

// A broker's answer, without data, may be Unknown but never differs from the node's.
func TestExpressionsFollowBooleanLogic(t *testing.T) {
	onBroker, onNode := sampleNode(t), sampleNode(t)
	onNode.Data = func(filter.Call) (facts.Value, bool, error) { return facts.NewInt(1), true, nil }
	generator := formulas(4)
	for seed := range 500 {
		c := generator.Example(seed)
		f := mustParse(t, "-S", c.text)
		exact, err := f.Match(onNode)
		hint, _ := f.Match(onBroker)
		if err != nil || (exact == filter.Yes) != c.value || exact == filter.Unknown ||
			hint != filter.Unknown && hint != exact {
			t.Fatalf("%s: node %v, broker %v, %v; want %v", c.text, exact, hint, err, c.value)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a=1", "not (/b/ or c>='d') and f('x').y=~z", "a /b\\//"} {
		f.Add(seed)
	}
	node := sampleNode(f)
	f.Fuzz(func(t *testing.T, text string) {
		item := []string{text}
		for _, spec := range []filter.Spec{{Facts: item}, {Identities: item}, {With: item}, {Select: item}} {
			parsed, err := filter.Parse(spec)
			if err != nil {
				if err.Error() == "" || parsed != nil {
					t.Fatalf("%+v: a bad refusal", spec)
				}
			} else if verdict, err := parsed.Match(node); err != nil ||
				verdict == filter.Unknown && len(parsed.Calls()) == 0 {
				t.Fatalf("%+v: %v, %v", spec, verdict, err)
			}
		}
	})
}

func ExampleParse() {
	f, _ := filter.Parse(filter.Spec{Select: []string{"os.release>=5.4 and not nginx"}})
	set, _ := facts.Parse([]byte("os: {release: '5.10'}"))
	fmt.Println(f.Match(&filter.Node{Facts: set, Classes: []string{"apache"}}))
	// Output: yes <nil>
}
