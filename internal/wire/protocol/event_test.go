package protocol

import "testing"

func FuzzPosition(f *testing.F) {
	for _, seed := range []Position{Oldest, PositionIn(NewBatchKey(1798204305000), 12), "0-0", "*.>-1"} {
		f.Add(string(seed))
	}
	f.Fuzz(func(t *testing.T, text string) {
		batch, count, err := Position(text).Split()
		if err == nil && Position(text) != Oldest && PositionIn(batch, count) != Position(text) {
			t.Errorf("%q is read as %q and %d", text, batch, count)
		}
	})
}
