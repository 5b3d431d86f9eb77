//go:build unix

package filemgr

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"example.org/muster/agents"
	"example.org/muster/internal/testkit/agenttest"
)

func digest(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// attached is a put that claims to carry content, and delivers from.
func attached(content string, from io.Reader) agents.Request {
	return agents.Request{
		Action: "put", Attachment: &agents.Attachment{Size: int64(len(content)), SHA256: digest(content), Reader: from},
	}
}

func TestTouchStatusRemove(t *testing.T) {
	dir := t.TempDir()
	a := agenttest.Start(t, Factory(), map[string]string{"touch_file": filepath.Join(dir, "run", "touched")})
	file, link := "file="+filepath.Join(dir, "a b;$c"), "file="+filepath.Join(dir, "link")
	a.Call("touch", file, "noop=true").OK("changed=true")
	a.Call("status", file).OK("present=0", "output=not present")
	a.Call("remove", file).OK("changed=false")
	a.Call("touch", file).OK("changed=true")
	a.Call("touch", file).OK("changed=true")
	a.Call("touch").OK()
	a.Call("status").OK("type=file")
	a.Call("remove", file, "noop=true").OK("changed=true")
	a.Call("status", "file="+dir, "dirlist=true").OK("type=directory", `dir_listing=["a b;$c","run"]`)
	a.Call("remove", file).OK("changed=true")
	a.Call("remove", "file="+dir).Fails("is a directory")
	a.Call("touch", "file=relative").Fails("absolute")
	a.Call("touch", "file="+dir+"/no/file", "noop=true").Fails("does not exist")

	if err := os.Symlink("target", filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
	a.Call("status", link).OK("present=1", "type=symlink")
	a.Call("touch", link).Fails("no such file")
	a.Call("put", link, "content=x").Fails("symbolic link to target")
	a.Call("remove", link).OK("changed=true")
	a.Call("status", "file="+dir, "dirlist=true").OK(`dir_listing=["run"]`)
}

func TestPut(t *testing.T) {
	a, dir := agenttest.Start(t, Factory(), nil), t.TempDir()
	file := "file=" + filepath.Join(dir, "sub", "f")
	unread := iotest.ErrReader(errors.New("the broker went away"))
	a.Send(attached("one", unread), file).Fails("does not exist")
	a.Send(attached("one", unread), file, "parents=true", "noop=true").OK("changed=true")
	a.Send(attached("one", strings.NewReader("one")), file, "parents=true").
		OK("changed=true", "mode=0644", "sha256="+digest("one"))
	a.Send(attached("one", unread), file).OK("changed=false")
	a.Send(attached("one", unread), file, "mode=4750").OK("changed=true")
	a.Send(attached("two", io.MultiReader(strings.NewReader("t"), unread)), file).
		Fails("is unchanged: the broker went away")
	a.Send(attached("two", strings.NewReader("TWO")), file).Fails("does not match")
	a.Send(attached("two", unread), file, "owner=no-such-user").Fails("no user")
	a.Send(attached("two", unread), file, "content=x").Fails("either")
	a.Call("put", file).Fails("either")
	a.Call("put", "file="+dir, "content=x").Fails("is a directory")
	a.Call("get", file).OK("data=b25l", "mode=4750")
	a.Call("put", file, "content=").OK("changed=true", "mode=4750")
	a.Call("status", "file="+dir+"/sub", "dirlist=true").OK(`dir_listing=["f"]`)

	secret := agents.Request{Action: "put", Secrets: map[string][]byte{"content": {0xff, 0}}}
	a.Send(secret, file).OK("mode=0600", "sha256=null", "size=null")
	a.Call("get", file).OK("data=/wA=", "mode=0600")
	if given := a.Send(secret, file, "owner=4321", "group=4322", "mode=640"); os.Geteuid() != 0 {
		given.Fails("not permitted")
	} else {
		a.Call("put", file, "content=new").OK()
		a.Call("status", file).OK("uid=4321", "gid=4322", "mode=100640")
	}
}

func TestGet(t *testing.T) {
	a, dir := agenttest.Start(t, Factory(), nil), t.TempDir()
	file := "file=" + dir + "/f"
	a.Call("put", file, "content=abcdef").OK()
	a.Call("get", file, "length=3").OK("data=YWJj", "size=6", "sha256="+digest("abcdef"))
	a.Call("get", file, "offset=3").OK("data=ZGVm", "sha256=null")
	a.Call("get", file, "offset=9").OK("data=")
	a.Call("get", file, "length=99999999").Fails("length is from")
	if err := syscall.Mkfifo(dir+"/fifo", 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{dir, dir + "/fifo"} {
		a.Call("get", "file="+path).Fails("not a regular file")
	}
	a.Call("put", "file="+dir+"/fifo", "content=x").Fails("not a regular file")
}
