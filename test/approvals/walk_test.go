//go:build unix

package approvals_test

import (
	"encoding/json"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/kballard/go-shellquote"

	"example.org/muster/internal/testkit/fleettest"
)

// onTerminal runs mco on a terminal at which someone types an answer. It returns all that was shown.
func (m *team) onTerminal(user, answer string, args ...string) (shown string, code int) {
	keys, tty, err := pty.Open()
	fleettest.Check(m.t, err)
	defer keys.Close()
	cmd := m.Command("mco", append(args, "--config", m.UserConfig(user))...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	process := fleettest.Start(m.t, cmd)
	tty.Close()
	var screen strings.Builder
	for asked := false; ; {
		if _, err := io.CopyN(&screen, keys, 1); err != nil {
			break // mco has ended.
		}
		if !asked && strings.HasSuffix(screen.String(), "[y/N] ") {
			asked = true
			_, err = keys.WriteString(answer + "\n")
			fleettest.Check(m.t, err)
		}
	}
	return strings.ReplaceAll(screen.String(), "\r", ""), process.Wait().Code
}

// The manual's commands run as written, and print each line that it shows, where "..." is anything.
func TestTheManual(t *testing.T) {
	for _, provider := range []string{"x509", "sshkey"} {
		t.Run(provider, func(t *testing.T) { walk(newTeam(t, provider)) })
	}
}

func walk(m *team) {
	const shownID = "5b1e0c7a9d3f4e62a8c1b07d94f2e6a3"
	t, text := m.t, manual(m.t)
	runs, events := m.write("runs", ""), m.write("events", "")
	migrate := m.write("migrate", "#!/bin/sh\necho $"+fleettest.NodeVariable+" >>"+runs+"\n")
	m.Append(m.BrokerConfig(), "broker.proposals.hook = tee -a "+events)
	m.StartAll()

	id, codes := "", []int{}
	for _, block := range regexp.MustCompile("(?s)```console\n(.*?)```").FindAllStringSubmatch(text, -1) {
		for _, step := range regexp.MustCompile(`(?m)^(\w+)\$ mco (.*)\n((?:[^$\n]*\n)*)`).FindAllStringSubmatch(block[1], -1) {
			fill := func(text string) string {
				return strings.NewReplacer(shownID, id, shownID[:8], id[:min(8, len(id))],
					"/srv/app/migrate", migrate, "cert=", m.callerKind).Replace(text)
			}
			args, err := shellquote.Split(fill(step[2]))
			fleettest.Check(t, err)
			if strings.Contains(step[3], "1 down") {
				m.stopWeb2()
			}
			var shown string
			var code int
			if strings.Contains(step[3], "[y/N] y") {
				shown, code = m.onTerminal(step[1], "y", args...)
			} else {
				r := m.as(step[1], args...)
				shown, code = r.Stdout+r.Stderr, r.Code
			}
			if slices.Contains(args, "--propose") {
				id = strings.TrimSpace(shown)
			}
			for line := range strings.Lines(fill(step[3])) {
				if !regexp.MustCompile("(?m)^" + strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, ".*")).MatchString(shown) {
					t.Fatalf("mco %s does not print %q:\n%s", step[2], line, shown)
				}
			}
			if strings.Contains(step[3], "1 down") {
				m.startWeb2()
			}
			codes = append(codes, code)
		}
	}
	if want := []int{2, 0, 0, 0, 2, 0, 0, 1}; !slices.Equal(codes, want) {
		t.Errorf("the exit codes are %v, want %v", codes, want)
	}
	if got := fleettest.Read(t, runs); got != "web1\nweb2\n" {
		t.Errorf("the command ran on %q", got)
	}
	audit := fleettest.Read(t, m.NodeFile(web2, "audit.log"))
	for _, want := range []string{id, m.callerKind + "bob", "CHG-1042 new schema"} {
		if !strings.Contains(audit, want) {
			t.Errorf("the audit log lacks %s:\n%s", want, audit)
		}
	}

	fleettest.Eventually(t, "the hook has had three events", func() bool {
		return strings.Count(fleettest.Read(t, events), "\n") == 3
	})
	var example map[string]json.RawMessage
	fleettest.Check(t, json.Unmarshal([]byte(regexp.MustCompile("```json\n(.*)").FindStringSubmatch(text)[1]), &example))
	delete(example, "comment")
	for i, line := range slices.Collect(strings.Lines(fleettest.Read(t, events))) {
		var event map[string]json.RawMessage
		fleettest.Check(t, json.Unmarshal([]byte(line), &event))
		want := []string{`"proposed"`, `"approved"`, `"withdrawn"`}[i]
		sameKeys := slices.Equal(slices.Sorted(maps.Keys(event)), slices.Sorted(maps.Keys(example)))
		if !sameKeys || string(event["event"]) != want || !strings.Contains(line, id) || strings.Contains(line, migrate) {
			t.Errorf("event %d of the hook is %s", i, line)
		}
	}
}
