//go:build unix

package filestat

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"
)

func TestDescribe(t *testing.T) {
	t.Chdir(t.TempDir())
	then := time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)
	if err := errors.Join(os.WriteFile("small", []byte("abc"), 0o600), os.WriteFile("large", []byte("abcd"), 0o600),
		os.Chtimes("small", then, then), syscall.Mkfifo("pipe", 0o600), os.Symlink("nowhere", "link")); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string][3]string{
		"small": {"present", "file", "900150983cd24fb0d6963f7d28e17f72"}, "large": {"present", "file"},
		"pipe":     {"present", "fifo"},
		"link":     {"present", "symlink"},
		".":        {"present", "directory"},
		os.DevNull: {"present", "chardev"},
		"absent":   {"not present", "unknown"}, filepath.Join("small", "below"): {"not present", "unknown"},
	} {
		if d, err := Describe(t.Context(), path, 3); err != nil || [3]string{d.Output, d.Type, d.MD5} != want {
			t.Errorf("%s: got %+v, %v", path, d, err)
		}
	}
	d, _ := Describe(t.Context(), "small", 0)
	if d.Mode != "100600" || d.Size != 3 || d.UID != int64(os.Getuid()) || d.Mtime != "2020-01-02 03:04:05" ||
		d.MtimeAge <= d.CtimeAge {
		t.Errorf("got %+v", d)
	}
}

func TestFieldsAreTheJSONKeys(t *testing.T) {
	var keys map[string]json.RawMessage
	encoded, _ := json.Marshal(Description{})
	if err := json.Unmarshal(encoded, &keys); err != nil ||
		!slices.Equal(slices.Sorted(maps.Keys(keys)), slices.Sorted(slices.Values(Fields()))) {
		t.Errorf("%s, %v", encoded, err)
	}
}
