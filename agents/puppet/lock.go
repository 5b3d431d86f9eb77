package puppet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/base/textfile"
)

type lockContent struct {
	Message string `json:"disabled_message"`
}

// disabled reports whether Puppet is locked, and why.
func (l *layout) disabled() (locked bool, reason string, err error) {
	text, err := textfile.Read(l.disabledLock)
	if errors.Is(err, fs.ErrNotExist) {
		return false, "", nil
	}
	var content lockContent
	_ = json.Unmarshal(text, &content) // The file disables Puppet whatever it holds.
	return err == nil, content.Message, err
}

type lockInputs struct {
	Message string `json:"message"`
	Noop    bool   `json:"noop"`
}

type lockChange struct {
	Status  string `json:"status"`
	Enabled bool   `json:"enabled"`
	Changed bool   `json:"changed"`
}

func (m *manager) disable(ctx context.Context, req *agents.Request, in lockInputs) (*lockChange, error) {
	l, err := m.puppet.layout(ctx)
	if err != nil {
		return nil, err
	}
	// The lock ensures that only one of two concurrent callers is told that it disabled
	// Puppet.
	m.mu.Lock()
	defer m.mu.Unlock()
	switch locked, reason, err := l.disabled(); {
	case err != nil:
		return nil, err
	case locked:
		return &lockChange{Status: withReason("Already disabled", reason)}, nil
	case in.Noop:
		return &lockChange{Status: "Would be disabled", Enabled: true, Changed: true}, nil
	}
	reason := cmp.Or(in.Message,
		fmt.Sprintf("Disabled by %s at %s", req.Caller, time.Now().UTC().Format("2006-01-02 15:04 MST")))
	content, err := json.Marshal(lockContent{reason})
	if err == nil {
		err = os.MkdirAll(filepath.Dir(l.disabledLock), 0o755) // Puppet may not have run yet.
	}
	if err == nil {
		err = atomicfile.Write(l.disabledLock, content, 0o644)
	}
	if err != nil {
		return &lockChange{Enabled: true}, err
	}
	return &lockChange{Status: withReason("Disabled", reason), Changed: true}, nil
}

func (m *manager) enable(ctx context.Context, _ *agents.Request, in lockInputs) (*lockChange, error) {
	l, err := m.puppet.layout(ctx)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch locked, reason, err := l.disabled(); {
	case err != nil:
		return nil, err
	case !locked:
		return &lockChange{Status: "Already enabled", Enabled: true}, nil
	case in.Message != "" && in.Message != reason:
		return &lockChange{Status: withReason("Left disabled, for another reason", reason)}, nil
	case in.Noop:
		return &lockChange{Status: "Would be enabled", Changed: true}, nil
	}
	if err := os.Remove(l.disabledLock); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return &lockChange{}, err
	}
	return &lockChange{Status: "Enabled", Enabled: true, Changed: true}, nil
}

func withReason(text, reason string) string {
	if reason == "" {
		return text
	}
	return text + ": " + reason
}
