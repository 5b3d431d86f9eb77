package fleettest

import (
	"errors"
	"io/fs"
	"os"
	"testing"
)

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Read returns a file's text, which is empty if there is no such file.
func Read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		Check(t, err)
	}
	return string(text)
}
