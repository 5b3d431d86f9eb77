package puppet

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"example.org/muster/agents"
	"example.org/muster/internal/base/textfile"
)

type state struct {
	Status         string `json:"status"`
	Enabled        bool   `json:"enabled"`
	DisableMessage string `json:"disable_message"`
	Applying       bool   `json:"applying"`
	Idling         bool   `json:"idling"`
	DaemonPresent  bool   `json:"daemon_present"`
	age
}

type status struct {
	state
	Message string `json:"message"`
}

func (m *manager) status(ctx context.Context, _ *agents.Request, _ struct{}) (*status, error) {
	l, err := m.puppet.layout(ctx)
	if err != nil {
		return nil, err
	}
	disabled, reason, err := l.disabled()
	if err != nil {
		return nil, err
	}
	s := state{
		Enabled:        !disabled,
		DisableMessage: reason,
		Applying:       m.applying(ctx, l),
		DaemonPresent:  m.daemonPresent(ctx, l),
	}
	s.Idling = s.DaemonPresent && !s.Applying
	switch {
	case disabled:
		s.Status = "disabled"
	case s.Applying:
		s.Status = "applying a catalog"
	case s.Idling:
		s.Status = "idling"
	default:
		s.Status = "stopped"
	}
	history := "never run"
	switch last, err := l.lastRun(); {
	case err != nil:
		// A damaged summary must not hide whether Puppet is running.
		history = "last run unknown: " + err.Error()
	case last.Since != nil && last.Failed:
		s.age, history = last.age, fmt.Sprintf("last run failed %s ago", formatAge(*last.Since))
	case last.Since != nil:
		s.age, history = last.age, fmt.Sprintf("last completed run %s ago", formatAge(*last.Since))
	}
	return &status{s, fmt.Sprintf("Currently %s; %s", s.Status, history)}, nil
}

func (m *manager) lookupStatus(ctx context.Context, _ string) (json.RawMessage, error) {
	s, err := m.status(ctx, nil, struct{}{})
	if err != nil {
		return nil, err
	}
	// The outer field hides the state's, so that a run that never happened has no age.
	return json.Marshal(struct {
		state
		Since *int64 `json:"since_lastrun,omitempty"`
	}{s.state, s.Since})
}

// formatAge formats a time in the largest unit of which it has at least two.
func formatAge(seconds int64) string {
	switch d := time.Duration(seconds) * time.Second; {
	case d >= 48*time.Hour:
		return fmt.Sprintf("%d days", d/(24*time.Hour))
	case d >= 2*time.Hour:
		return fmt.Sprintf("%d hours", d/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%d minutes", d/time.Minute)
	case seconds == 1:
		return "1 second"
	}
	return fmt.Sprintf("%d seconds", seconds)
}

func (m *manager) applying(ctx context.Context, l *layout) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.applyingLocked(ctx, l)
}

// applyingLocked reports whether a run is in progress. The caller must hold m.mu.
func (m *manager) applyingLocked(ctx context.Context, l *layout) bool {
	if m.started != nil && !m.started.finished() {
		return true
	}
	pid, _ := puppetProcess(ctx, l.runLock)
	return pid != 0
}

// puppetProcess returns the process id in a lock or pid file, and the words of its command
// line. The id is 0 unless that process is Puppet, because a crash leaves such files behind
// and process ids are reused.
func puppetProcess(ctx context.Context, file string) (pid int, words []string) {
	text, err := textfile.Read(file)
	if err != nil {
		return 0, nil
	}
	id, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 32)
	if err != nil || id <= 0 {
		return 0, nil
	}
	line, err := (&process.Process{Pid: int32(id)}).CmdlineWithContext(ctx)
	if err != nil || !isPuppet(line) {
		return 0, nil
	}
	return int(id), strings.Fields(line)
}

// isPuppet recognizes a command line such as "ruby /opt/puppetlabs/puppet/bin/puppet
// agent --no-daemonize", and the title that a run sets, "puppet agent: applying
// configuration".
func isPuppet(commandLine string) bool {
	words := strings.FieldsFunc(commandLine, func(c rune) bool { return strings.ContainsRune(` ":`, c) })
	for i, word := range words {
		if word[strings.LastIndexAny(word, `/\`)+1:] == "puppet" {
			return slices.Contains(words[i:], "agent") || slices.Contains(words[i:], "apply")
		}
	}
	return false
}
