// Package filemgr is the agent that inspects, writes, reads and removes files.
package filemgr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/filestat"
	"example.org/muster/internal/config"
)

const (
	name           = "filemgr"
	largestHashed  = 2 << 30
	longestListing = 100_000
)

// Factory makes the agent.
func Factory() agents.Factory {
	return agents.Factory{Name: name, New: func(_ context.Context, host agents.Host) (agents.Agent, error) {
		cfg, err := config.ForAgent(name, host.Settings)
		if err != nil {
			return nil, err
		}
		a := agent{touchFile: cmp.Or(config.FileMgrTouchFile.Get(cfg), defaultTouchFile(host.StateDir))}
		return agents.New(Schema(), map[string]agents.Handler{
			"status": agents.Typed(a.status),
			"touch":  agents.Typed(a.touch),
			"remove": agents.Typed(a.remove),
			"put":    agents.Typed(put),
			"get":    agents.Typed(get),
		}), nil
	}}
}

type agent struct{ touchFile string }

type input struct {
	File    string `json:"file"`
	DirList bool   `json:"dirlist"`
	Noop    bool   `json:"noop"`
}

type changeReply struct {
	Changed bool `json:"changed"`
}

// absolute refuses a path whose meaning would depend on where the daemon started.
func absolute(path string) error {
	if !filepath.IsAbs(path) {
		return agents.Errorf(agents.InvalidInput, `input "file" must be an absolute path`)
	}
	return nil
}

// locate returns the path that in means, and what is there, or nil.
func (a agent) locate(in input) (string, fs.FileInfo, error) {
	path := cmp.Or(in.File, a.touchFile)
	if err := absolute(path); err != nil {
		return "", nil, err
	}
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return path, info, err
}

// checkParent explains a missing directory before anything is tried, as noop needs.
func checkParent(path string) error {
	_, err := os.Stat(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the directory %s does not exist", filepath.Dir(path))
	}
	return err
}

type statusReply struct {
	filestat.Description
	Listing []string `json:"dir_listing"`
}

func (a agent) status(ctx context.Context, _ *agents.Request, in input) (*statusReply, error) {
	path := cmp.Or(in.File, a.touchFile)
	if err := absolute(path); err != nil {
		return nil, err
	}
	d, err := filestat.Describe(ctx, path, largestHashed)
	reply := &statusReply{Description: d}
	if err == nil && in.DirList && d.Type == "directory" {
		reply.Listing, err = listing(path)
	}
	return reply, err
}

func listing(dir string) ([]string, error) {
	f, err := os.OpenFile(dir, os.O_RDONLY|noBlock, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(longestListing + 1)
	switch {
	case errors.Is(err, io.EOF):
		return []string{}, nil
	case len(names) > longestListing:
		return nil, fmt.Errorf("%s has more than %d entries, which is too many to list", dir, longestListing)
	}
	slices.Sort(names)
	return names, err
}

func (a agent) touch(_ context.Context, _ *agents.Request, in input) (*changeReply, error) {
	path, existing, err := a.locate(in)
	switch {
	case err != nil:
	case in.File == "" && existing == nil:
		if !in.Noop {
			err = os.MkdirAll(filepath.Dir(path), 0o755)
		}
	default:
		err = checkParent(path)
	}
	if err == nil && !in.Noop {
		// With O_EXCL, a link cannot lead the creation elsewhere.
		var f *os.File
		if f, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644); err == nil {
			err = f.Close()
		} else if errors.Is(err, fs.ErrExist) || existing != nil {
			err = os.Chtimes(path, time.Now(), time.Now())
		}
	}
	return &changeReply{err == nil}, err
}

func (a agent) remove(_ context.Context, _ *agents.Request, in input) (*changeReply, error) {
	path, existing, err := a.locate(in)
	switch {
	case err != nil || existing == nil:
		return &changeReply{}, err
	case existing.IsDir():
		return nil, fmt.Errorf("%s is a directory, and remove takes only files", path)
	case in.Noop:
		return &changeReply{true}, nil
	}
	if err = os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return &changeReply{}, nil
	}
	return &changeReply{err == nil}, err
}

// openRegular opens a file that stops being readable when ctx ends. It never
// waits on a FIFO or reads a device. The caller calls done.
func openRegular(ctx context.Context, path string, flags int) (f *os.File, info fs.FileInfo, done func(), err error) {
	// Opening some devices has an effect, so look first; and again afterwards,
	// in case the file was swapped.
	if info, err = os.Stat(path); err == nil && info.Mode().IsRegular() {
		if f, err = os.OpenFile(path, os.O_RDONLY|noBlock|flags, 0); err == nil {
			info, err = f.Stat()
		}
	}
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", path)
	}
	if err != nil {
		f.Close()
		return nil, nil, nil, err
	}
	stop := context.AfterFunc(ctx, func() { f.Close() })
	return f, info, func() { stop(); f.Close() }, nil
}
