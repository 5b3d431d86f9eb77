// Package bundlestore keeps a node's bundles in its state directory.
//
//	state.json     which bundle is confirmed, and the highest serial so far
//	SERIAL.bundle  a confirmed bundle, packed
//	SERIAL/        its files
//	reset          the request of `mcod bundle reset`, until a daemon has carried it out
//
// The state names a bundle as current only once it is confirmed and its packed form is synced, so a
// crash at any point leaves the old bundle or the new. The unpacked files are never synced. A
// daemon compares them with the packed form when it starts.
package bundlestore

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/bundle"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
)

const (
	stateVersion = 1
	stateFile    = "state.json"
	resetFile    = "reset"
)

// A Record describes a bundle that the node has installed. The zero value stands for the node's
// own files.
type Record struct {
	protocol.BundleID
	Signer    string          `json:"signer"`
	Installed protocol.Millis `json:"installed"`
	// Request is the id of the call that installed it. It is empty if the node caught up.
	Request string `json:"request,omitempty"`
}

// A State says which bundles a node has.
type State struct {
	Version int `json:"version"`
	// Highest is the highest serial that was ever installed. It never falls.
	Highest uint64 `json:"highest"`
	// Current is the bundle that was confirmed last, and Previous the one before it.
	Current  Record `json:"current,omitzero"`
	Previous Record `json:"previous,omitzero"`
	// Pending awaits its confirmation. It is in force only in the daemon that installed it.
	Pending Record `json:"pending,omitzero"`
	// Unconfirmed is the digest of the bundle with the serial Highest, if the node undid
	// that for lack of a confirmation. Its signer's release can still stand for one.
	Unconfirmed protocol.Digest `json:"unconfirmed,omitzero"`
	// Undone says why the node no longer has the bundle with the serial Highest.
	Undone string `json:"undone,omitempty"`
}

// Report returns what the node says of the state.
func (s State) Report() bundle.Report {
	status := protocol.BundleStatus{
		BundleID: s.Current.BundleID, Signer: s.Current.Signer, Installed: s.Current.Installed,
		Highest: s.Highest, Behind: s.Undone,
	}
	return bundle.Report{BundleStatus: status, Pending: s.Pending.BundleID, Previous: s.Previous.BundleID}
}

// Installing returns the state in which a bundle is pending.
func (s State) Installing(r Record) State {
	return State{Highest: r.Serial, Current: s.Current, Previous: s.Previous, Pending: r}
}

// Confirmed returns the state in which the pending bundle is current.
func (s State) Confirmed() State {
	return State{Highest: s.Highest, Current: s.Pending, Previous: s.Current}
}

// Reverted returns the state without the pending bundle. why ends a sentence about that bundle.
func (s State) Reverted(why string) State {
	s.Unconfirmed, s.Undone = s.Pending.Digest, fmt.Sprintf("%v was undone, because %s", s.Pending.BundleID, why)
	s.Pending = Record{}
	return s
}

// Reset returns the state of a node that uses its own files, and takes only later bundles.
func (s State) Reset() State {
	return State{Highest: s.Highest, Undone: "mcod bundle reset returned the node to its own files"}
}

// A Store is the directory of one node's bundles. Only the daemon writes there, apart from
// [Store.RequestReset].
type Store struct{ dir string }

// Of returns the store of a node. It touches no file.
func Of(cfg *config.Config) Store { return Store{filepath.Join(config.StateDir.Get(cfg), "bundles")} }

// Load reads the state, which is zero if the node has never installed a bundle.
func (s Store) Load() (State, error) {
	path := filepath.Join(s.dir, stateFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return State{}, nil
	}
	if err != nil {
		return State{}, err
	}
	state, err := decodeState(text)
	if err != nil {
		return State{}, fmt.Errorf("%s: %w", path, err)
	}
	return state, nil
}

func decodeState(text []byte) (state State, err error) {
	err = json.Unmarshal(text, &state)
	switch {
	case state.Version > stateVersion:
		return state, fmt.Errorf("it has version %d, which needs a later release of mcod", state.Version)
	case err != nil || state.Version < 1 || max(state.Current.Serial, state.Pending.Serial) > state.Highest:
		return state, errors.New("it is damaged; remove its directory to use the node's own files, and push again")
	}
	return state, nil
}

// Save replaces the state, and syncs it.
func (s Store) Save(state State) error {
	state.Version = stateVersion
	text, err := json.Marshal(state)
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(s.dir, stateFile), append(text, '\n'), 0o600)
}

// RequestReset asks the daemon to return to the node's own files, now or when it next starts.
func (s Store) RequestReset() error {
	return atomicfile.Write(filepath.Join(s.dir, resetFile), nil, 0o600)
}

// ResetRequested reports whether a reset has yet to be carried out.
func (s Store) ResetRequested() bool {
	_, err := os.Lstat(filepath.Join(s.dir, resetFile))
	return err == nil
}

// ResetDone withdraws the request for a reset.
func (s Store) ResetDone() error {
	if err := os.Remove(filepath.Join(s.dir, resetFile)); err != nil {
		return err
	}
	return atomicfile.SyncDir(s.dir)
}
