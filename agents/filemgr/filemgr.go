// Package filemgr is the agent that inspects, writes, reads and removes files.
package filemgr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"example.org/muster/agents"
	"example.org/muster/internal/config"
)

const (
	name          = "filemgr"
	maxHashedSize = 2 << 30
	maxListing    = 100_000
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

// requireAbsolute refuses a relative path, whose meaning would depend on the daemon's
// working directory.
func requireAbsolute(path string) error {
	if !filepath.IsAbs(path) {
		return agents.Errorf(agents.InvalidInput, `input "file" must be an absolute path`)
	}
	return nil
}

// locate returns the path that the inputs name, and its file information, which is nil
// if it does not exist.
func (a agent) locate(in input) (string, fs.FileInfo, error) {
	path := cmp.Or(in.File, a.touchFile)
	if err := requireAbsolute(path); err != nil {
		return "", nil, err
	}
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return path, info, err
}

// checkParent reports a missing parent directory without changing anything, so that
// noop reports it too.
func checkParent(path string) error {
	_, err := os.Stat(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the directory %s does not exist", filepath.Dir(path))
	}
	return err
}
