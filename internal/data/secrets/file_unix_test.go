//go:build unix

package secrets

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestFilesAreConfined(t *testing.T) {
	h := newHost(t)
	outside := h.write("outside", "hunter2")
	h.write("store/..data/password", "pw")
	in := func(name string) string { return filepath.Join(h.dir, "store", name) }
	if err := errors.Join(os.Symlink(outside, in("absolute")), os.Symlink("..", in("up")),
		os.Symlink("..data/password", in("password")), syscall.Mkfifo(in("pipe"), 0o600)); err != nil {
		t.Fatal(err)
	}
	r := h.resolver("@f.driver = file", "@f.dir = store")
	h.gives(r, "f/password", "pw") // As Kubernetes mounts a secret.
	h.fails(r, "f/absolute", "escapes")
	h.fails(r, "f/up/outside", "escapes")
	h.fails(r, "f/pipe", "not a regular file")
	h.fails(r, "f/pipe/below", "pipe")
}
