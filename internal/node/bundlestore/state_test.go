package bundlestore

import (
	"strings"
	"testing"
)

const digest = `"0100000000000000000000000000000000000000000000000000000000000000"`

// stored is a state as release 1.1 writes it.
const stored = `{"version":1,"highest":3,"current":{"serial":2,"digest":` + digest + `,"signer":"cert=alice",` +
	`"installed":5},"unconfirmed":` + digest + `,"undone":"why"}`

func TestVersions(t *testing.T) {
	state, err := decodeState([]byte(stored))
	report := state.Report()
	if err != nil || report.Serial != 2 || report.Digest[0] != 1 || report.Highest != 3 || report.Behind != "why" ||
		report.Signer != "cert=alice" || state.Unconfirmed != state.Current.Digest {
		t.Errorf("got %+v, %v", state, err)
	}
	for text, want := range map[string]string{`{"version":2,"highest":"x"}`: "later release", `{}`: "damaged", ``: "damaged"} {
		if _, err := decodeState([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzDecodeState(f *testing.F) {
	f.Add([]byte(stored))
	f.Fuzz(func(t *testing.T, text []byte) {
		state, err := decodeState(text)
		if err == nil && (state.Current.Serial > state.Highest || state.Reset().Highest != state.Highest) {
			t.Errorf("the serial of %+v could fall", state)
		}
	})
}
