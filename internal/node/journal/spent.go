package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/wire/protocol"
)

const (
	spentVersion = 1
	extSpent     = ".spent"
	// spentHorizonName is the file with the newest expiry among the proposals whose files were removed.
	// It is apart from that of requests, so that a wrong clock cannot let a long proposal block those.
	spentHorizonName = "spent-horizon"
)

// A ProposedCall identifies one call of a proposal.
type ProposedCall struct {
	Proposal protocol.Digest `json:"proposal"`
	Index    int             `json:"index"`
	Expires  protocol.Millis `json:"expires"`
}

func (c ProposedCall) key() Key { return KeyOf(c.Proposal.String(), strconv.Itoa(c.Index)) }

// A spentFile is the content of KEY.spent. The file's name alone makes the call spent.
type spentFile struct {
	Version int `json:"version"`
	ProposedCall
	// Request is the id of the request that spent the call.
	Request string `json:"request"`
}

// A SpentError reports a proposed call that the node has started before.
type SpentError struct {
	// Request is the id of the request that spent it, or "" if that is not known.
	Request string
}

func (e SpentError) Error() string {
	if e.Request == "" {
		return "it is spent: this node may have run it already"
	}
	return "it is spent: this node started it as job " + e.Request
}

// ErrClockSetBack reports a proposal whose record may have been pruned.
var ErrClockSetBack = errors.New("it expired before this node's clock was set back")

// A spentRecord is what the journal keeps in memory about a spent call.
type spentRecord struct {
	record
	request string
}

// loadSpent reads one KEY.spent. A file that cannot be read is kept for as long as any proposal lasts.
func (j *Journal) loadSpent(key Key) error {
	var file spentFile
	err := j.read(key, extSpent, &file)
	if file.Version > spentVersion {
		return errNewerFormat(j.path(key, extSpent), file.Version)
	}
	if err != nil || file.key() != key {
		longest := time.Now().Add(protocol.MaxProposalLife + protocol.MaxSkew)
		file = spentFile{ProposedCall: ProposedCall{Expires: protocol.At(longest)}}
	}
	j.spent[key] = spentRecord{newRecord(file.Expires.Time(), extSpent), file.Request}
	return nil
}

// CheckUnspent returns a [SpentError] or [ErrClockSetBack] unless the call may still be spent.
func (j *Journal) CheckUnspent(call ProposedCall) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.checkUnspent(call)
}

func (j *Journal) checkUnspent(call ProposedCall) error {
	if s, ok := j.spent[call.key()]; ok {
		return SpentError{s.request}
	}
	if !call.Expires.Time().After(j.spentHorizon) {
		return ErrClockSetBack
	}
	return nil
}

// BeginProposed is like [Journal.Begin], and also spends a proposed call. Of all the requests for one
// call, it succeeds for one. It returns the errors of [Journal.CheckUnspent], and spends nothing if
// it fails.
func (j *Journal) BeginProposed(e Entry, call ProposedCall) error {
	j.mu.Lock()
	err := j.checkUnspent(call)
	if err == nil {
		j.spent[call.key()] = spentRecord{newRecord(call.Expires.Time(), extSpent), e.ID}
	}
	j.mu.Unlock()
	if err != nil {
		return err
	}
	// Begin syncs the directory, and with it the name of this file. A crash may lose its content.
	err = j.createSpent(spentFile{spentVersion, call, e.ID})
	if err == nil {
		err = j.Begin(e)
	}
	if err != nil {
		return errors.Join(err, j.Unspend(call))
	}
	return nil
}

func (j *Journal) createSpent(file spentFile) error {
	data, err := json.Marshal(file)
	if err != nil {
		return err
	}
	if err := j.syncDir(); err != nil {
		return err
	}
	return os.WriteFile(j.path(file.key(), extSpent), data, 0o600)
}

// Unspend undoes [Journal.BeginProposed] for a request whose action was not started. After an error
// the call may still be spent.
func (j *Journal) Unspend(call ProposedCall) error {
	err := os.Remove(j.path(call.key(), extSpent))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the proposal stays spent: %w", err)
	}
	j.mu.Lock()
	delete(j.spent, call.key())
	j.mu.Unlock()
	if err != nil {
		return nil
	}
	return atomicfile.SyncDir(j.dir)
}

// pruneSpent drops the calls of proposals that expired at least two minutes before now.
func (j *Journal) pruneSpent(now time.Time) {
	var keys []Key
	j.mu.Lock()
	horizon := j.spentHorizon
	for key, s := range j.spent {
		if now.Sub(s.expires) < retention || now.Before(s.monotonicExpiry) {
			continue
		}
		keys = append(keys, key)
		if s.expires.After(horizon) {
			horizon = s.expires
		}
	}
	j.mu.Unlock()
	if len(keys) == 0 || writeHorizon(filepath.Join(j.dir, spentHorizonName), horizon) != nil {
		return
	}
	j.mu.Lock()
	j.spentHorizon = horizon
	for _, key := range keys {
		delete(j.spent, key)
	}
	j.mu.Unlock()
	for _, key := range keys {
		os.Remove(j.path(key, extSpent)) // Otherwise the next start finds the file again.
	}
}
