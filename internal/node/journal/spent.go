package journal

import (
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
	extSpent = ".spent"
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
	var e Entry
	err := j.read(key, extSpent, &e)
	if e.Version > formatVersion {
		return errNewerFormat(j.path(key, extSpent), e.Version)
	}
	if err != nil || e.Proposed.key() != key {
		longest := time.Now().Add(protocol.MaxProposalLife + protocol.MaxSkew)
		e = Entry{Proposed: ProposedCall{Expires: protocol.At(longest)}}
	}
	j.spent[key] = spentRecord{newRecord(e.Proposed.Expires.Time(), extSpent), e.ID}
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
	return j.spend(e, call, func(e Entry) error { return j.write(e, extOpen, j.writeSpending(call)) })
}

// Spend is like [Journal.BeginProposed] for a request that needs no record of its own.
func (j *Journal) Spend(e Entry, call ProposedCall) error {
	return j.spend(e, call, func(e Entry) error { return j.writeEntry(e, j.path(call.key(), extSpent), atomicfile.Write) })
}

func (j *Journal) spend(e Entry, call ProposedCall, store func(Entry) error) error {
	j.mu.Lock()
	err := j.checkUnspent(call)
	if err == nil {
		j.spent[call.key()] = spentRecord{newRecord(call.Expires.Time(), extSpent), e.ID}
	}
	j.mu.Unlock()
	if err != nil {
		return err
	}
	e.Proposed = call
	if err := store(e); err != nil {
		return errors.Join(err, j.Unspend(call))
	}
	return nil
}

// writeSpending returns a writer that also gives a request's file the name of the call that it
// spends. One file with two names takes no more syncs than a request without a proposal.
func (j *Journal) writeSpending(call ProposedCall) fileWriter {
	return func(path string, data []byte, mode fs.FileMode) error {
		f, err := atomicfile.Create(j.dir, ".spending-")
		if err != nil {
			return err
		}
		defer f.Discard()
		_, err = f.Write(data)
		if err := errors.Join(err, f.Chmod(mode)); err != nil {
			return err
		}
		if err := f.Commit(path); err != nil {
			return err
		}
		spent := j.path(call.key(), extSpent)
		if os.Link(path, spent) != nil {
			return atomicfile.Write(spent, data, mode) // Some file systems have no hard links.
		}
		return atomicfile.SyncDir(j.dir)
	}
}

// Unspend undoes [Journal.BeginProposed] or [Journal.Spend] for a request whose action was not started.
// After an error the call may still be spent.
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
