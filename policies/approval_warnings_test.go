package policies_test

import (
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/policies"
)

// warningsOf returns the problems of one of these files, one on each line.
func warningsOf(t *testing.T, site policies.Site, name string, files map[string]string) string {
	files["groups"] = "sre cert=ann cert=cat\ndevs cert=bob cert=dan\n"
	_, problems, err := site.Check(filepath.Join(write(t, files), name))
	must(t, err)
	var lines []string
	for _, problem := range problems {
		if !problem.Warning {
			t.Fatal(problem)
		}
		lines = append(lines, problem.Message)
	}
	return strings.Join(lines, "\n")
}

func expectWarning(t *testing.T, rules, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) || (got == "") != (want == "") || strings.Contains(got, "\n") {
		t.Errorf("%q: got %q, want %q", rules, got, want)
	}
}

func TestWarningsOfWaysRoundAnApproval(t *testing.T) {
	const guarded = "allow|sre|*|*\nallow with 1 of sre|*|restart|env=prod\nallow|devs|*|*"
	for _, c := range []struct{ agent, rules, want string }{
		{"shell", "allow|devs|*|*", "cert=bob cert=dan can get round this approval, " +
			"because shell.policy:1 allows shell run, shell start without one"},
		{"shell", "allow|sre|*|*", ""},
		{"shell", "allow|cert=eve|run|role=web", "cert=eve can"},
		{"shell", "policy default allow", "any caller cert=bob cert=dan can"},
		{"shell", "allow|devs|*|env=staging", ""},
		{"shell", "allow|devs|status list|*", ""},
		{"shell", "deny|*|*|env=prod\nallow|devs|*|*", ""},
		{"shell", "deny|*|*|env=prod and role=db\nallow|devs|*|*", "shell.policy:2"},
		{"shell", "allow with 1 of sre|devs|run start|env=prod\nallow|devs|*|*", ""},
		{"shell", "allow with 1 of sre|devs|run|env=prod\nallow|devs|*|*", "shell.policy:2 allows shell start without"},
		{"shell", "allow with reason|devs|run|*", "allows shell run without"},
		{"shell", "allow|devs|run|input('command').value=/^df -h [a-z]+$/", ""},
		{"shell", "allow|devs|run|input('command').value=/^df .*$/", "allows shell run without"},
		{"shell", "allow|devs|run|input('command').value=/uptime/", "allows shell run without"},
		{"shell", "allow|devs|run|input('command').value!=reboot", "allows shell run without"},
		{"shell", "allow|devs|run|input('command').exists=true", "allows shell run without"},
		{"shell", "allow|devs|run|input('command').value=id and input('env').exists=true", "allows shell run without"},
		{"shell", "allow|devs|run|input('command').value=id and input('env.LANG').exists=true", ""},
		{"filemgr", "allow|devs|put remove get|*", "allows filemgr put, filemgr remove without"},
		{"filemgr", `allow|devs|put|input('file').value=/^\/srv\/.+$/`, ""},
		{"bundle", "allow|devs|*|*", "allows bundle install without"},
		{"package", "allow|devs|*|*", "allows package install without"},
		{"package", "allow|devs|install|input('package').value=nginx", ""},
		{"puppet", "allow|devs|*|*", "allows puppet resource, puppet runonce without"},
		{"puppet", "allow|devs|runonce|input('environment').exists=false", ""},
		{"default", "allow|cert=bob|install|*", "default.policy:1 allows bundle install, package install without"},
	} {
		files := map[string]string{"service.policy": guarded, c.agent + ".policy": c.rules}
		got := warningsOf(t, policies.Site{DefaultName: "default"}, "service.policy", files)
		expectWarning(t, c.rules, got, c.want)
	}
	files := map[string]string{"service.policy": guarded}
	got := warningsOf(t, policies.Site{AllowUnconfigured: true}, "service.policy", files)
	expectWarning(t, guarded, got, "because allow_unconfigured allows shell run")
}

func TestWarningsOfRulesThatDoLessThanTheySeemTo(t *testing.T) {
	for rules, want := range map[string]string{
		"allow with 2 of sre|devs|kill|*": "",
		"allow with 1 of sre|*|kill|*":    "",
		"allow with 1 of ser|devs|kill|*": "there is no group ser, so nobody can approve",
		"allow with 3 of sre|devs|kill|*": "needs 3 of sre, and that group has 2",
		"allow with 2 of sre|*|kill|*":    "allows nothing to cert=ann cert=cat",

		"allow with 1 of sre|devs|kill|input('handle').value=a\nallow|devs|kill|*":  "gets round this rule to line 2",
		"allow with reason|devs|kill|input('handle').value=a\npolicy default allow": "gets round this rule to line 2",
		"allow|devs|kill|input('handle').value=a\nallow with 1 of sre|*|kill|*":     "",
		"allow|devs|run|input('command').value=a\npolicy default allow":             "limits nothing, because line 2",
		"allow|devs|run|input('command').value=a\nallow|*|*|*":                      "limits nothing, because line 2",
		"allow|devs|run|input('command').value=a\ndeny|devs|*|*\nallow|*|*|*":       "",
		"allow|*|run|input('command').value=a\nallow|sre|*|*":                       "",

		"allow|devs|run|input('command').value=a and input('user').value!=root":         `excluding values of "user"`,
		"allow|devs|run|input('command').value=a and not input('user').value=root":      `excluding values of "user"`,
		"allow|devs|run|input('command').value=/^[a-z]$/ and input('command').value!=b": "",
		`allow|devs|run|input('command').value=/^ls \S+$/`:                              "lets through a further command",
		`allow|devs|run|input('command').value=/^ls [\w.-]+$/`:                          "",
	} {
		got := warningsOf(t, policies.Site{}, "shell.policy", map[string]string{"shell.policy": rules})
		expectWarning(t, rules, got, want)
	}
}

func TestWarningOfApprovalsForAKill(t *testing.T) {
	for rules, want := range map[string]string{
		"allow with 1 of sre|devs|*/*|*": "a kill cannot be proposed",
		"allow with reason|devs|*/*|*":   "",
	} {
		got := warningsOf(t, policies.Site{}, "kill.policy", map[string]string{"kill.policy": rules})
		expectWarning(t, rules, got, want)
	}
}
