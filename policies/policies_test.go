package policies_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.org/muster/agents"
	"example.org/muster/facts"
	"example.org/muster/filter"
	"example.org/muster/internal/config"
	"example.org/muster/internal/testkit/conformance"
	"example.org/muster/policies"
)

// write makes a directory of files in which | stands for a tab.
func write(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(strings.ReplaceAll(text, "|", "\t")), 0o600))
	}
	return dir
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func bobPings(t testing.TB) policies.Request {
	set, err := facts.Parse([]byte("role: db\nnote: 'a #b'"))
	must(t, err)
	return policies.Request{
		Caller: "cert=bob", Agent: "a", Action: "ping", Node: &filter.Node{Facts: set, Classes: []string{"java"}},
	}
}

func TestConformance(t *testing.T) {
	fleet := conformance.Fleet(t)
	for i, c := range conformance.Cases[struct {
		Policy                      *string
		Agent, Action, Caller, Node string
		Settings                    map[string]string
		Files                       map[string]string `json:"extra_files"`
		Allow                       bool
	}](t, "policies.jsonl") {
		dir := t.TempDir()
		if c.Policy != nil {
			c.Files[c.Agent+".policy"] = *c.Policy
		}
		for name, text := range c.Files {
			must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		}
		var got policies.Decision // A node that does not start allows nothing.
		if cfg, err := config.Of(config.Node, dir, c.Settings); err == nil {
			got = policies.Open(policies.Options{
				Dir:               dir,
				AllowUnconfigured: config.PolicyAllowUnconfigured.Get(cfg),
				EnableDefault:     config.PolicyEnableDefault.Get(cfg),
				DefaultName:       config.PolicyDefaultName.Get(cfg),
			}).Decide(policies.Request{Caller: c.Caller, Agent: c.Agent, Action: c.Action, Node: fleet[c.Node]})
		}
		if got.Allowed != c.Allow {
			t.Errorf("line %d: got %+v", i+1, got)
		}
	}
}

func TestTheFirstMatchingLineDecides(t *testing.T) {
	for _, c := range []struct {
		text  string
		allow bool
		line  int
	}{
		{"deny|cert=bo|*|*\nallow|ops|ping|role=db|java\ndeny|*|*|*", true, 2},
		{"allow|*|*|role=web\n\npolicy default deny", false, 3},
		{"\uFEFF  Allow | cert=bob | * | * | * # since May\r\n", true, 1},
		{"allow|*|*|note='a #b' role=db|*|# a|comment", true, 1},
		{"allow|nobody|*|*", false, 0},
	} {
		dir := write(t, map[string]string{"a.policy": c.text, "groups": "ops cert=al cert=bob # on call"})
		got := policies.Open(policies.Options{Dir: dir}).Decide(bobPings(t))
		if got.Allowed != c.allow || got.Line != c.line || got.Doubt || !strings.Contains(got.Reason, got.File) {
			t.Errorf("%q: got %+v", c.text, got)
		}
	}
}

func TestABrokenLineDeniesEverything(t *testing.T) {
	for line, want := range map[string]string{
		"deny cert=eve * * *":          "separated by tabs",
		"deny|cert=eve|*":              "this one has 3",
		"deny|cert=eve|*|*|*|*":        "this one has 6",
		"dney|cert=eve|*|*":            `found "dney"`,
		"policy default":               "policy default allow",
		"policy default maybe":         "policy default allow",
		"deny|cert=eve,cert=x|*|*":     "neither a caller",
		"deny|cert=*|*|*":              "neither a caller",
		"deny|eve/|*|*":                "neither a caller",
		"deny|cert=eve\u200b|*|*":      "neither a caller",
		"deny|*|get_*|*":               "not an action's name",
		"deny|*|*|role=db and":         "the facts field: at character 12",
		"deny|*|*|a AND b":             "the facts field",
		"deny|*|*|a b or c":            "cannot be mixed",
		"deny|*|*|a=1, b=2":            "no comma",
		"deny|*|*|host=/^db":           "no closing /",
		"deny|*|*|*|* java":            "the classes field",
		"allow|*|*|role=db #x|apache":  "hides the fields",
		"# old Mac\rdeny|cert=eve|*|*": "control character",
	} {
		dir := write(t, map[string]string{"a.policy": "allow|*|*|*\n" + line + "\n"})
		got := policies.Open(policies.Options{Dir: dir, AllowUnconfigured: true}).Decide(bobPings(t))
		if got.Allowed || !got.Doubt || !strings.Contains(got.Reason, "a.policy:2: ") ||
			!strings.Contains(got.Reason, want) {
			t.Errorf("%q: got %+v, want %q", line, got, want)
		}
	}
}

func TestADenyRuleNeedsItsGroup(t *testing.T) {
	for name, c := range map[string]struct {
		groups string
		broken bool
	}{
		"no groups file": {"", true},
		"misspelt":       {"contracters cert=bob", true},
		"no members":     {"contractors", false},
		"other members":  {"contractors cert=eve", false},
	} {
		files := map[string]string{"a.policy": "policy default allow\ndeny|contractors|*|*"}
		if c.groups != "" {
			files["groups"] = c.groups
		}
		dir := write(t, files)
		got := policies.Open(policies.Options{Dir: dir}).Decide(bobPings(t))
		if got.Allowed == c.broken ||
			strings.Contains(got.Reason, "a.policy:2: there is no group contractors") != c.broken {
			t.Errorf("%s: got %+v", name, got)
		}
		_, problems, err := policies.Check(dir)
		must(t, err)
		if c.broken != (len(problems) == 1 && !problems[0].Warning) {
			t.Errorf("%s: the check found %v", name, problems)
		}
	}
}

func TestWhatCannotBeReadIsNotMissing(t *testing.T) {
	for name, spoil := range map[string]func(path string) error{
		"directory":       func(path string) error { return os.Mkdir(path, 0o700) },
		"link to nowhere": func(path string) error { return os.Symlink("gone", path) },
		"too large":       func(path string) error { return os.WriteFile(path, make([]byte, 16<<20+1), 0o600) },
	} {
		for _, file := range []string{"a.policy", "groups"} {
			dir := write(t, map[string]string{"default.policy": "deny|ops|*|*\npolicy default allow"})
			must(t, spoil(filepath.Join(dir, file)))
			got := policies.Open(policies.Options{Dir: dir, AllowUnconfigured: true, EnableDefault: true}).
				Decide(bobPings(t))
			if got.Allowed || !got.Doubt || filepath.Base(got.File) != file {
				t.Errorf("%s as %s: got %+v", file, name, got)
			}
		}
	}
}

func TestAnAgentsNameCannotChooseAnotherFile(t *testing.T) {
	dir := write(t, map[string]string{"open.policy": "policy default allow", "secrets.policy": "allow|*|*|*"})
	for _, agent := range []string{"x/../open", "", "secrets"} {
		if got := policies.Open(policies.Options{Dir: dir, AllowUnconfigured: true}).
			Decide(policies.Request{Agent: agent}); got.Allowed {
			t.Errorf("%q: got %+v", agent, got)
		}
	}
}

func TestAConditionThatCannotBeEvaluatedDenies(t *testing.T) {
	store := policies.Open(policies.Options{
		Dir: write(t, map[string]string{"a.policy": "deny|*|*|puppet().enabled=false\npolicy default allow"}),
	})
	working, failing, offline, unknown := bobPings(t), bobPings(t), bobPings(t), bobPings(t)
	working.Node.Data = func(filter.Call) (facts.Value, bool, error) { return facts.NewBool(true), true, nil }
	failing.Node.Data = func(filter.Call) (facts.Value, bool, error) {
		return facts.Value{}, false, errors.New("no lock file")
	}
	unknown.Node = nil
	if got := store.Decide(working); !got.Allowed {
		t.Errorf("got %+v", got)
	}
	for want, req := range map[string]policies.Request{
		"no lock file": failing, "only the node": offline, "facts and classes": unknown,
	} {
		if got := store.Decide(req); got.Allowed || !got.Doubt || got.Line != 1 || !strings.Contains(got.Reason, want) {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}

func TestTheNextRequestSeesAChange(t *testing.T) {
	dir := write(t, map[string]string{"a.policy": "allow|ops|*|*"})
	store, groups := policies.Open(policies.Options{Dir: dir}), filepath.Join(dir, "groups")
	now, old := time.Now(), time.Now().Add(-time.Hour)
	for i, step := range []struct {
		member string
		mtime  time.Time
	}{{"bob", old}, {"eve", old.Add(time.Second)}, {"bob", now}, {"eve", now}, {"bob", now}} {
		must(t, os.WriteFile(groups, []byte("ops cert="+step.member), 0o600))
		must(t, os.Chtimes(groups, step.mtime, step.mtime))
		if got := store.Decide(bobPings(t)); got.Allowed != (step.member == "bob") {
			t.Fatalf("step %d: got %+v", i, got)
		}
	}
	must(t, os.Remove(filepath.Join(dir, "a.policy")))
	if got := store.Decide(bobPings(t)); got.Allowed || got.File != "" {
		t.Errorf("after removal: got %+v", got)
	}
}

func TestSecrets(t *testing.T) {
	files := map[string]string{"default.policy": "policy default allow"}
	decide := func(key string) policies.Decision {
		options := policies.Options{Dir: write(t, files), AllowUnconfigured: true, EnableDefault: true}
		return policies.Open(options).DecideSecret(bobPings(t), key)
	}
	if got := decide("vault/db/x"); got.Allowed || !strings.Contains(got.Reason, "secrets.policy") {
		t.Errorf("with no file: got %+v", got)
	}
	files["secrets.policy"] = "deny|*|*/root|*\nallow|cert=bob|vault/db/* env/A*B*B file/[a]?|role=db"
	for key, want := range map[string]bool{
		"vault/db/app/password": true, "env/AxBB": true, "file/[a]?": true,
		"vault/db/root":     false,
		"vault/dbx":         false,
		"xvault/db/a":       false,
		"env/AB":            false,
		"file/ab":           false,
		"vault/db/../admin": false,
	} {
		if got := decide(key); got.Allowed != want {
			t.Errorf("%s: got %+v", key, got)
		}
	}
	files["secrets.policy"] = "deny|*|sdb://vault/x|*\npolicy default allow"
	if got := decide("vault/x"); got.Allowed || !strings.Contains(got.Reason, "without sdb://") {
		t.Errorf("got %+v", got)
	}
}

func TestCheck(t *testing.T) {
	dir := write(t, map[string]string{
		"groups":   "admins cert=a\nall admins\n",
		"a.policy": "allow|admns|*|*\nallow|*|ping|*\ndeny|cert=eve|ping|*\nbad\nworse\n",
		"b.policy": "policy default deny",
		"README":   "not a policy",
	})
	files, problems, err := policies.Check(dir)
	must(t, err)
	var got []string
	for _, p := range problems {
		got = append(got, strings.TrimPrefix(p.String(), dir+string(filepath.Separator)))
	}
	want := []string{
		"groups:2: warning: admins is not a caller, such as cert=admins, and groups do not nest",
		`a.policy:1: warning: there is no group admns, so it matches nobody; did you mean "admins"?`,
		"a.policy:3: warning: this rule is never reached: line 2 decides first",
		`a.policy:4: expected allow, deny or policy, found "bad"`,
		`a.policy:5: expected allow, deny or policy, found "worse"`,
	}
	if len(files) != 3 || !slices.Equal(got, want) {
		t.Errorf("read %v and got:\n%s", files, strings.Join(got, "\n"))
	}
	if _, _, err := policies.Check(filepath.Join(dir, "absent.policy")); err == nil {
		t.Error("a missing file passed")
	}
}

// Check and Decide must agree on which files are broken.
func FuzzPolicy(f *testing.F) {
	f.Add("policy default allow\ndeny|ops cert=a|ping|a='b #c' d|e or f # g\n")
	f.Add("allow|/^cert=b/|ping|input('a').value=/^b$/ and not (input('c.d').exists=true or input('e').value>1)\n")
	f.Add("allow with 2 of sre and reason|* key=" + keyOf("bob") + "|*|a!=b or not c\nallow|*|*|input('a').value!=/.+/\n")
	request := bobPings(f)
	request.Inputs = &policies.Inputs{
		Action: agents.Action{OpenInputs: true}, Values: agents.Inputs{"a": agents.Text("b")}, Secrets: []string{"e"},
	}
	request.Node.Data = func(filter.Call) (facts.Value, bool, error) { return facts.Value{}, false, nil }
	f.Fuzz(func(t *testing.T, text string) {
		dir := write(t, map[string]string{"a.policy": text})
		_, problems, err := policies.Check(dir)
		must(t, err)
		broken := slices.ContainsFunc(problems, func(p policies.Problem) bool { return !p.Warning })
		if got := policies.Open(policies.Options{Dir: dir, AllowUnconfigured: true}).
			Decide(request); got.Doubt != broken || broken && got.Allowed {
			t.Fatalf("%+v, with problems %v", got, problems)
		}
	})
}
