package filetree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"example.org/muster/internal/base/atomicfile"
)

// tempPrefix begins the name of a file that is still being written.
const tempPrefix = ".muster-put-"

// ErrDigest reports content that is not what was announced.
var ErrDigest = errors.New("the content does not match its digest")

// Content is the bytes of a file, with the size and digest that they must have.
type Content struct {
	io.Reader
	Size   int64
	SHA256 string
}

// A checkingReader fails by itself unless its bytes have a digest, so they need not be hashed again.
type checkingReader interface {
	CheckedSHA256() string
}

func (c Content) copyTo(w io.Writer) error {
	if r, ok := c.Reader.(checkingReader); ok && r.CheckedSHA256() == c.SHA256 {
		_, err := io.Copy(struct{ io.Writer }{w}, c.Reader) // This hides a file's ReadFrom, which skips its Write.
		return err
	}
	_, digest, err := Digest(w, io.LimitReader(c, c.Size+1))
	if err == nil && !strings.EqualFold(digest, c.SHA256) {
		err = ErrDigest
	}
	return err
}

// A FilePlan says what makes one file hold some content.
type FilePlan struct {
	path    string
	content Content
	step    fileStep
}

// PlanFile compares the file at an absolute path with content, which it does not read.
// If parents is set, missing directories are no obstacle.
func PlanFile(ctx context.Context, path string, content Content, access Access, parents bool) (*FilePlan, error) {
	p := &FilePlan{path: path, content: content, step: newFileStep(".", access)}
	info, err := os.Lstat(path)
	switch {
	case err == nil && info.IsDir(), os.IsPathSeparator(path[len(path)-1]):
		return nil, fmt.Errorf("%s is a directory; name the file to write", path)
	case errors.Is(err, fs.ErrNotExist):
		return p, checkNew(path, access, parents)
	case err != nil:
		return nil, err
	case kindOf(info) == Link:
		return nil, errIsLink(path, "file")
	}
	parent, name := splitPath(path)
	dir, err := os.OpenRoot(parent)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	dirInfo, err := dir.Stat(".")
	if err != nil {
		return nil, err
	}
	keepLinks := func(fs.FileInfo) (bool, error) { return true, nil }
	err = p.step.compare(ctx, dir, name, content, keepLinks)
	p.step.Private = p.step.Private || isClosed(dirInfo)
	return p, err
}

// errIsLink refuses a link as a destination. Following it would let anyone who can write to
// its directory redirect the write.
func errIsLink(path, wanted string) error {
	target, _ := os.Readlink(path)
	return fmt.Errorf("%s is a symbolic link to %s; name the %s itself, or remove the link first", path, target, wanted)
}

// Mode returns the mode that the file is to have, in octal.
func (p *FilePlan) Mode() string { return p.step.Mode }

// Report returns the change, if there is one.
func (p *FilePlan) Report() Report {
	report := NewReport()
	if p.step.Op != "" {
		report.add(p.step.Change)
	}
	return report
}

// Apply makes the change. It reads the content only if the file has other content.
func (p *FilePlan) Apply() error {
	if p.step.Op == "" {
		return nil
	}
	parent, name := splitPath(p.path)
	dir, err := makeParents(parent, p.step.access.Owner)
	if err != nil {
		return err
	}
	defer dir.Close()
	atomicfile.RemoveAbandoned(parent, tempPrefix)
	if err := p.step.apply(dir, name, p.content); err != nil {
		return err
	}
	return syncDir(dir)
}

// splitPath does not clean the directory, because ".." after a link is not the text before it.
func splitPath(path string) (dir, name string) {
	dir, name = filepath.Split(path)
	for len(dir) > len(filepath.VolumeName(dir))+1 && os.IsPathSeparator(dir[len(dir)-1]) {
		dir = dir[:len(dir)-1]
	}
	if dir == "" {
		dir = "."
	}
	return dir, name
}

type inode struct{ device, number uint64 }

// A fileStep is the change to one regular file. Its Op is empty if there is none.
type fileStep struct {
	Change
	access Access
	// inPlace is the file to change, if it is to be changed and not replaced.
	inPlace fs.FileInfo
}

func newFileStep(path string, access Access) fileStep {
	change := Change{Path: path, Op: Create, Kind: File, Mode: Octal(access.Mode), Private: access.Mode&0o004 == 0}
	return fileStep{Change: change, access: access}
}

// compare decides what an existing file needs. keepLinks says whether a file's other hard
// links may change with it.
func (s *fileStep) compare(
	ctx context.Context, dir *os.Root, name string, content Content, keepLinks func(fs.FileInfo) (bool, error),
) error {
	old, info, err := openRegular(dir, name)
	if err != nil {
		return err
	}
	defer old.Close()
	defer context.AfterFunc(ctx, func() { old.Close() })()
	path, have := pathIn(dir, name), attributesOf(info)
	want := s.access.forExisting(have, File)
	s.Op, s.Private = Update, isPrivate(path, info) || want.mode&0o004 == 0
	s.setModes(have, want)
	if info.Size() == content.Size {
		_, digest, err := Digest(io.Discard, old)
		if err != nil {
			return errors.Join(ctx.Err(), err)
		}
		if digest == content.SHA256 {
			s.Op = SetAttributes
		}
	}
	if s.Op == SetAttributes && want.alreadySet(path, have) {
		s.Op = ""
		return nil
	}

	_, links := inodeOf(info)
	inPlace := isMountPoint(dir, name) || links == 1 && s.Op == SetAttributes
	if !inPlace && links > 1 {
		inPlace, err = keepLinks(info)
		if inPlace && err == nil {
			err = checkHardLink(dir, have)
		}
	}
	if err == nil {
		err = checkChangeable(old, File)
	}
	switch {
	case err != nil:
	case !inPlace:
		err = checkDir(dir)
	case s.Op == Update:
		err = checkOverwrite(dir, name, old, info)
	}
	if err != nil {
		return fmt.Errorf("cannot change %s: %w", path, err)
	}
	if inPlace {
		s.inPlace = info
	}
	if inPlace && want == have {
		return nil
	}
	return want.mayOwn(path)
}

// checkHardLink refuses a hard link that a user may have made to someone else's file, in a
// directory that they can write to, so that it is written in their file's place.
func checkHardLink(dir *os.Root, file attributes) error {
	info, err := dir.Stat(".")
	if err != nil {
		return err
	}
	var where string
	switch parent := attributesOf(info); {
	case parent.uid != 0 && parent.uid != os.Geteuid() && parent.uid != file.uid:
		where = fmt.Sprintf("of user %d", parent.uid)
	case parent.mode&0o002 != 0:
		where = "that every user can write to"
	case parent.mode&0o020 != 0 && parent.gid != file.gid:
		where = fmt.Sprintf("that group %d can write to", parent.gid)
	default:
		return nil
	}
	return fmt.Errorf("it is a hard link to a file of user %d, in a directory %s; remove it first", file.uid, where)
}

// isClosed reports whether some users may not enter a directory.
func isClosed(dir fs.FileInfo) bool { return attributesOf(dir).mode&0o001 == 0 }

// checkOverwrite opens only a program for writing, to learn whether it is running. An open
// for writing wakes the programs that watch the file.
func checkOverwrite(dir *os.Root, name string, old *os.File, info fs.FileInfo) error {
	if info.Mode()&0o111 == 0 {
		return checkWritable(old)
	}
	f, err := dir.OpenFile(name, os.O_WRONLY|noBlock, 0)
	if errors.Is(err, syscall.ETXTBSY) {
		return errors.New("it is a running program, and a hard link or a mount keeps it from being replaced")
	}
	if err != nil {
		return err
	}
	return f.Close()
}

// needsContent reports whether apply reads its content.
func (s *fileStep) needsContent() bool { return s.Op == Create || s.Op == Update }

func (s *fileStep) apply(dir *os.Root, name string, content Content) error {
	parent, err := dir.Stat(".")
	if err != nil {
		return err
	}
	if s.Op == Create {
		return replace(dir, name, content, s.access.forNew(parent.Mode(), File), metadata{})
	}
	old, info, err := openRegular(dir, name)
	if err != nil {
		return err
	}
	defer old.Close()
	want := s.access.forExisting(attributesOf(info), File)
	kept, err := metadataOf(old)
	switch {
	case err != nil:
		return fmt.Errorf("%s is unchanged: %w", pathIn(dir, name), err)
	case s.inPlace != nil && !os.SameFile(s.inPlace, info):
		return errReplaced(pathIn(dir, name))
	case s.inPlace != nil && s.Op == Update:
		return overwrite(dir, name, info, content, want, kept)
	case s.inPlace != nil:
		return errors.Join(want.apply(old, kept), syncAttributes(old))
	case s.Op == Update:
		old.Close() // Windows cannot replace an open file.
	default:
		content.Reader = old // The file leaves its hard links, and keeps its content.
	}
	return replace(dir, name, content, want, kept)
}
