package textfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestAStampShowsAChangeThatKeepsSizeAndTime(t *testing.T) {
	path, then := filepath.Join(t.TempDir(), "policy"), time.Now().Add(-time.Hour)
	write := func(text string) Stamp {
		if err := errors.Join(os.WriteFile(path, []byte(text), 0o600), os.Chtimes(path, then, then)); err != nil {
			t.Fatal(err)
		}
		return Stat(path)
	}
	before := write("allow")
	if !before.Same(Stat(path)) || !before.Changed().After(then) {
		t.Fatalf("an untouched file changed at %v", before.Changed())
	}
	// The kernel's clock for files is coarse, so the first tries may share its tick.
	for deadline := time.Now().Add(time.Minute); write("deny ").Same(before); {
		if time.Now().After(deadline) {
			t.Fatal("the change never showed")
		}
	}
}
