package task

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"example.org/muster/internal/agent/puppettask"
	"example.org/muster/internal/base/trustedfile"
)

// These limit what one run copies. They also end a loop of links.
const (
	maxInstalledEntries = 10_000
	maxInstalledBytes   = 256 << 20
)

// An installation is the private directory from which a task runs. It has the layout of a module path.
// The task runs copies of the bytes that were checked, so a later change of the module cannot reach it.
type installation struct {
	dir            string
	entries, bytes int
}

// install copies an implementation's program and shared files.
func (in *installation) install(modules *puppettask.Modules, chosen puppettask.Implementation) error {
	for _, name := range append([]string{chosen.Program}, chosen.Shared...) {
		source, err := modules.Locate(name)
		if err == nil {
			err = in.copy(source, strings.TrimSuffix(name, "/"))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (in *installation) path(name string) string {
	return filepath.Join(in.dir, filepath.FromSlash(name))
}

func (in *installation) copy(source, name string) error {
	in.entries++
	if in.entries > maxInstalledEntries || in.bytes > maxInstalledBytes {
		return fmt.Errorf("the task has more than %d files, or more than %d MiB",
			maxInstalledEntries, maxInstalledBytes>>20)
	}
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return in.copyDir(source, name)
	}
	file, err := trustedfile.Open(source)
	if err == nil {
		err = file.CheckStrict(nil)
	}
	if err != nil {
		return err
	}
	in.bytes += len(file.Data)
	return in.write(name, file.Data)
}

func (in *installation) copyDir(source, name string) error {
	entries, err := os.ReadDir(source)
	if err == nil {
		err = os.MkdirAll(in.path(name), 0o700)
	}
	for i := 0; err == nil && i < len(entries); i++ {
		err = in.copy(filepath.Join(source, entries[i].Name()), path.Join(name, entries[i].Name()))
	}
	return err
}

// write makes every file executable, because a module need not keep its files' modes.
func (in *installation) write(name string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(in.path(name)), 0o700); err != nil {
		return err
	}
	// A process that is forked meanwhile would hold the file open for writing, and it could then not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(in.path(name), data, 0o700)
}
