package journal

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.org/muster/internal/wire/protocol"
)

func reopen(t *testing.T, dir string) *Journal {
	t.Helper()
	j, _, err := Open(dir, time.Hour)
	check(t, err)
	return j
}

func proposedCall() ProposedCall {
	return ProposedCall{Proposal: protocol.Sum(nil), Expires: protocol.At(time.Now().Add(24 * time.Hour))}
}

func newEntry() Entry {
	id := protocol.NewID()
	return Entry{Key: KeyOf("cert=a", id), ID: id, Expires: protocol.At(time.Now().Add(time.Minute))}
}

func expectSpent(t *testing.T, j *Journal, call ProposedCall, request string) {
	t.Helper()
	if err := j.BeginProposed(newEntry(), call); !errors.Is(err, SpentError{request}) {
		t.Errorf("got %v, want it spent by %q", err, request)
	}
}

func TestAProposedCallStaysSpent(t *testing.T) {
	dir, call, first := filepath.Join(t.TempDir(), "requests"), proposedCall(), newEntry()
	j := reopen(t, dir)
	check(t, j.BeginProposed(first, call))
	check(t, j.Done(first.Key))
	expectSpent(t, j, call, first.ID)
	next := call
	next.Index++
	check(t, j.CheckUnspent(next))

	// The request's own record goes long before the proposal's.
	j = reopen(t, dir)
	j.Prune(time.Now().Add(time.Hour))
	expectSpent(t, reopen(t, dir), call, first.ID)

	// The clock runs past the expiry, and is then set back.
	j.Prune(time.Now().Add(48 * time.Hour))
	if files, _ := filepath.Glob(filepath.Join(dir, "*"+extSpent)); len(files) > 0 {
		t.Errorf("%v outlived the proposal", files)
	}
	for _, j := range []*Journal{j, reopen(t, dir)} {
		if err := j.BeginProposed(newEntry(), call); !errors.Is(err, ErrClockSetBack) {
			t.Errorf("a pruned call gave %v", err)
		}
		if soon := time.Now().Add(time.Hour); j.MayHavePruned(soon) || j.MayHavePrunedFile(soon) {
			t.Error("a pruned proposal blocks ordinary requests")
		}
		later := ProposedCall{Proposal: protocol.Sum([]byte("later")), Expires: call.Expires + 1}
		check(t, j.CheckUnspent(later))
	}
}

func TestSpendLeavesNoRequestToFinish(t *testing.T) {
	dir, call, first := filepath.Join(t.TempDir(), "requests"), proposedCall(), newEntry()
	check(t, reopen(t, dir).Spend(first, call))
	j, unfinished, err := Open(dir, time.Hour)
	check(t, err)
	if len(unfinished) > 0 {
		t.Errorf("%v is unfinished", unfinished)
	}
	expectSpent(t, j, call, first.ID)
	if err := j.Spend(newEntry(), call); !errors.Is(err, SpentError{first.ID}) {
		t.Errorf("spending it again gave %v", err)
	}
	check(t, j.Unspend(call))
	check(t, reopen(t, dir).CheckUnspent(call))
}

func TestOneOfManyRequestsSpendsACall(t *testing.T) {
	j, call := reopen(t, t.TempDir()), proposedCall()
	var begun atomic.Int32
	var requests sync.WaitGroup
	for range 20 {
		requests.Go(func() {
			if j.BeginProposed(newEntry(), call) == nil {
				begun.Add(1)
			}
		})
	}
	requests.Wait()
	if begun.Load() != 1 {
		t.Errorf("%d requests began", begun.Load())
	}
}

func TestARequestThatDoesNotStartSpendsNothing(t *testing.T) {
	dir, call, blocked := t.TempDir(), proposedCall(), newEntry()
	j := reopen(t, dir)
	check(t, os.MkdirAll(filepath.Join(j.path(blocked.Key, extOpen), "in the way"), 0o700))
	if j.BeginProposed(blocked, call) == nil {
		t.Fatal("a request began that could not be recorded")
	}
	check(t, reopen(t, dir).CheckUnspent(call))

	check(t, j.BeginProposed(newEntry(), call))
	check(t, j.Unspend(call))
	check(t, j.CheckUnspent(call))
	check(t, reopen(t, dir).CheckUnspent(call))
}

func TestADamagedOrNewerSpentFile(t *testing.T) {
	dir, call := t.TempDir(), proposedCall()
	path := reopen(t, dir).path(call.key(), extSpent)
	for _, content := range []string{"", `{"version":1,"exp`, "{}"} {
		check(t, os.WriteFile(path, []byte(content), 0o600))
		j := reopen(t, dir)
		j.Prune(time.Now().Add(protocol.MaxProposalLife))
		expectSpent(t, j, call, "")
	}
	check(t, os.WriteFile(path, []byte(`{"version":2}`), 0o600))
	if _, _, err := Open(dir, time.Hour); err == nil || !strings.Contains(err.Error(), "later release") {
		t.Errorf("a newer format gave %v", err)
	}
}
