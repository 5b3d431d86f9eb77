package mcod

import (
	"cmp"
	"path/filepath"

	"example.org/muster/internal/base/shellword"
	"example.org/muster/internal/config"
)

// setupDir returns the directory to write: --dir, else that of --config, else the system's.
func (e *env) setupDir(dir string) (string, error) {
	if dir == "" && e.configFile != "" {
		dir = filepath.Dir(e.configFile)
	}
	return filepath.Abs(cmp.Or(dir, config.SystemDirs()[0]))
}

// withConfig returns a command line to show to the user, with --config added unless
// dir is the default.
func withConfig(command, dir, file string) string {
	if dir == config.SystemDirs()[0] {
		return command
	}
	return command + " --config " + shellword.Join(filepath.Join(dir, file))
}

func absoluteIfSet(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	return filepath.Abs(path)
}
