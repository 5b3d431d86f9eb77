// Package audit writes a node's audit log: one line of JSON for each request,
// refusal and result.
package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
)

const formatVersion = 1

// An Event is the kind of an entry.
type Event string

// The events. An accepted request has a Request entry before it runs and a Result
// entry afterwards. A refused request has one Refusal entry.
const (
	Request Event = "request"
	Refusal Event = "refusal"
	Result  Event = "result"
)

// An Entry is one line of the log. Its JSON names match Choria's where Choria has the
// same field.
type Entry struct {
	Event       Event     `json:"event"`
	RequestID   string    `json:"request_id"`
	RequestTime time.Time `json:"-"`
	Caller      string    `json:"caller"`
	// Unverified is true if the request's signature failed. The sender could then have
	// put anything in the other fields.
	Unverified bool   `json:"unverified,omitempty"`
	Sender     string `json:"sender"`
	Agent      string `json:"agent"`
	Action     string `json:"action"`
	// Run is the id of the playbook's run that the request is part of.
	Run string `json:"run,omitempty"`
	// CallReason is the reason that the caller signed, while Reason explains the outcome.
	CallReason string `json:"call_reason,omitempty"`
	// Proposal is the id of the proposal that the call is made under. Approvers holds those whose
	// approvals verified, ApproverKeys the fingerprint of each one's key, and Uncounted says why
	// each other approval did not.
	Proposal     string   `json:"proposal,omitempty"`
	Approvers    []string `json:"approvers,omitempty"`
	ApproverKeys []string `json:"approver_keys,omitempty"`
	Uncounted    []string `json:"uncounted_approvals,omitempty"`
	// Data holds the inputs, already masked, and Secrets the references.
	Data    map[string]json.RawMessage `json:"data,omitzero"`
	Secrets map[string]string          `json:"secrets,omitempty"`
	// Attachment identifies the file that came with the request.
	Attachment *protocol.Attachment `json:"attachment,omitempty"`
	Via        string               `json:"via"`
	DryRun     bool                 `json:"dry_run,omitempty"`
	Outcome    string               `json:"outcome,omitempty"`
	Status     int                  `json:"statuscode,omitempty"`
	Reason     string               `json:"reason,omitempty"`
	Duration   time.Duration        `json:"-"`
	// Omitted counts the refusals that the rate limit left out before this one.
	Omitted int `json:"omitted,omitempty"`
}

type line struct {
	Version   int    `json:"version"`
	Timestamp string `json:"timestamp"`
	Entry
	Time   int64   `json:"request_time,omitempty"`
	Millis float64 `json:"duration_ms,omitempty"`
}

// A Log appends entries to a file. It is safe for concurrent use. It opens the file
// for each entry, so the file may be rotated at any time.
type Log struct {
	path string // Empty if auditing is off.
	mode fs.FileMode
	gid  int // The group that reads the file, or noGroup.

	mu sync.Mutex
	// endsCleanly is true while the file is known to end with a complete line.
	endsCleanly bool
}

// New returns the configured log. It fails if that cannot be written.
func New(cfg *config.Config) (*Log, error) {
	if !config.Audit.Get(cfg) {
		return &Log{}, nil
	}
	l := &Log{path: config.AuditLogFile.Get(cfg), mode: config.AuditMode.Get(cfg), gid: noGroup}
	if err := l.chooseGroup(cfg); err != nil {
		return nil, fmt.Errorf("%s: %s: %w", cfg.Source(config.AuditGroup), config.AuditGroup, err)
	}
	err := l.makeDir(filepath.Dir(l.path))
	if err == nil {
		err = l.shareStateDir(config.StateDir.Get(cfg))
	}
	if err == nil {
		err = l.append(nil)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: the audit log cannot be written: %w", cfg.Source(config.AuditLogFile), err)
	}
	return l, nil
}

// Write appends an entry. Its error names the file.
func (l *Log) Write(e Entry) error {
	if l.path == "" {
		return nil
	}
	out := line{
		Version:   formatVersion,
		Timestamp: time.Now().UTC().Format("2006-01-02T15:04:05.000Z"),
		Entry:     e,
		Millis:    float64(e.Duration.Microseconds()) / 1000,
	}
	if !e.RequestTime.IsZero() {
		out.Time = e.RequestTime.Unix()
	}
	buf := bytes.NewBuffer(make([]byte, 0, 512))
	enc := json.NewEncoder(buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(out); err != nil {
		return fmt.Errorf("an entry for %s: %w", l.path, err)
	}
	return l.append(printable.JSON(buf.Bytes()))
}

func (l *Log) append(text []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	// With O_NONBLOCK, opening a pipe that has no reader fails instead of blocking.
	f, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		f, err = os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err == nil && l.gid == noGroup {
			_ = f.Chmod(l.mode) // Some file systems have no modes.
		}
	}
	if err != nil {
		return err
	}
	if err := l.share(f); err != nil {
		return errors.Join(err, f.Close())
	}
	if !l.endsCleanly && l.endsMidLine() {
		text = append([]byte{'\n'}, text...)
	}
	_, err = f.Write(text)
	err = errors.Join(err, f.Close())
	l.endsCleanly = err == nil
	return err
}

// endsMidLine reports whether a full disk or a crash left half a line at the end.
func (l *Log) endsMidLine() bool {
	info, err := os.Stat(l.path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return false
	}
	f, err := os.Open(l.path)
	if err != nil {
		return false
	}
	defer f.Close()
	var last [1]byte
	_, err = f.ReadAt(last[:], info.Size()-1)
	return err == nil && last[0] != '\n'
}
