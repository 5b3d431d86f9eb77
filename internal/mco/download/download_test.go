package download

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestSave(t *testing.T) {
	dir := t.TempDir()
	first := Part{Data: []byte("ab"), Size: 4, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte("abcd")))}
	for _, c := range []struct{ identity, rest, failure string }{
		{"web01", "cd", ""},
		{"web01", "CD", "changed on the node"},
		{"web02", "c", "changed on the node"},
		{"..", "cd", "identity"},
		{".", "cd", "identity"},
		{"a/../../b", "cd", "identity"},
		{"/tmp", "cd", "identity"},
	} {
		_, err := Save(dir, c.identity, "log", first, func(yield func([]byte, error) bool) {
			yield([]byte(c.rest), nil)
		})
		if (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
	top, _ := fs.Glob(os.DirFS(dir), "*")
	below, _ := fs.Glob(os.DirFS(dir), "*/*")
	content, err := os.ReadFile(dir + "/web01/log")
	if all := append(
		top,
		below...); err != nil || string(content) != "abcd" ||
		!slices.Equal(all, []string{"web01", "web01/log"}) {
		t.Errorf("got %q in %v, %v", content, all, err)
	}
}

func TestBaseName(t *testing.T) {
	for remote, want := range map[string]string{
		"/var/log/a.log": "a.log",
		`C:\Logs\a.log`:  "a.log",
		"/var/log/":      "",
		"/var/..":        "",
		"/var/.":         "",
	} {
		if got, _ := BaseName(remote); got != want {
			t.Errorf("%s: got %q", remote, got)
		}
	}
}
