package broker

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rs/zerolog"
)

func TestAMemberWithoutAStoreIsMarkedAsCopying(t *testing.T) {
	t.Parallel()
	for existing, want := range map[string]bool{".": true, "cluster": true, "cluster/jetstream": false} {
		s := &stateDir{dir: t.TempDir()}
		if err := os.MkdirAll(filepath.Join(s.dir, existing), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := s.prepare(t.Context(), true, zerolog.Nop()); err != nil {
			t.Fatal(err)
		}
		if got := s.has(copyingFile); got != want {
			t.Errorf("with the directory %q, marked as copying: %v, want %v", existing, got, want)
		}
	}
}
