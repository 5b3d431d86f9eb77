package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// SystemDirs returns the directories that may hold the configuration, in the
// order they are tried. A new installation writes to the first.
func SystemDirs() []string {
	if runtime.GOOS == "windows" {
		return []string{
			filepath.Join(programData(), "Muster", "etc"),
			filepath.Join(programData(), "PuppetLabs", "mcollective", "etc"),
		}
	}
	return []string{"/etc/muster", "/etc/puppetlabs/mcollective", "/etc/mcollective"}
}

// UserDir returns the directory that a client tries before the system's, and that mco init
// writes to. It is "" if there is no home directory.
func UserDir(getenv func(string) string) string {
	home := homeDir(getenv)
	if home == "" {
		return ""
	}
	return filepath.Join(home, ".muster")
}

func homeDir(getenv func(string) string) string {
	if runtime.GOOS == "windows" {
		return getenv("USERPROFILE")
	}
	return getenv("HOME")
}

// DefaultStateDir returns the default of the statedir key.
func DefaultStateDir() string {
	if runtime.GOOS == "windows" {
		return filepath.Join(programData(), "Muster", "state")
	}
	return "/var/lib/muster"
}

// SSHDir returns the directory of sshd's settings and host keys.
func SSHDir() string {
	if runtime.GOOS == "windows" {
		return filepath.Join(programData(), "ssh")
	}
	return "/etc/ssh"
}

func programData() string {
	if dir := os.Getenv("ProgramData"); dir != "" {
		return dir
	}
	return `C:\ProgramData`
}

// A NotFoundError reports that there is no configuration.
type NotFoundError struct {
	Role Role
	// Tried lists the files that were looked for.
	Tried []string
}

func (e *NotFoundError) Error() string {
	how := "Name a file with --config, or make one: " +
		"`mcod init` sets up the first broker, and `mcod join TOKEN` each node."
	if e.Role == Client {
		how = "Name a file with --config or MCO_CONFIG, or make one: " +
			"`mco init` starts a fleet,\n" +
			"`mcod init` sets up a trial on one host, and `mcod lab` starts a practice fleet."
	}
	return fmt.Sprintf("no configuration found; looked for\n  %s\n%s", strings.Join(e.Tried, "\n  "), how)
}

// Unwrap makes the error match fs.ErrNotExist.
func (e *NotFoundError) Unwrap() error { return fs.ErrNotExist }

func (r Role) mainFile() string {
	switch r {
	case Client:
		return "client.cfg"
	case Broker:
		return "broker.cfg"
	}
	return "server.cfg"
}

// locate returns the paths of the main file and of the user's own file, at least one of
// which exists. main is "" if there is no system directory. user is "" if the user's
// file is not to be read.
func locate(o Options, home string) (main, user string, err error) {
	named := o.File
	if named == "" && o.Role == Client {
		named = o.Getenv("MCO_CONFIG")
	}
	if named != "" {
		main, err = filepath.Abs(named)
		if err == nil && !exists(main) {
			err = &NotFoundError{o.Role, []string{main}}
		}
		return main, "", err
	}

	if o.Role == Client && home != "" {
		user = filepath.Join(home, ".mcollective")
	}
	var tried []string
	for _, dir := range o.Dirs {
		path := filepath.Join(dir, o.Role.mainFile())
		if exists(path) {
			return path, user, nil
		}
		tried = append(tried, path)
		// Without a main file, the user's directory must not hide the system's common.cfg.
		if main == "" && exists(dir) && dir != UserDir(o.Getenv) {
			main = path
		}
	}
	if user != "" {
		if exists(user) {
			return main, user, nil
		}
		tried = append(tried, user)
	}
	return "", "", &NotFoundError{o.Role, tried}
}

// exists reports whether a file exists. It also returns true if the file cannot be
// examined, so that reading it reports the cause and another file is not used in its
// place.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// fragments returns the *.cfg files of a directory that may be absent, in name
// order, without the hidden files that editors leave.
func fragments(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var paths []string
	for _, e := range entries {
		if strings.EqualFold(filepath.Ext(e.Name()), ".cfg") && e.Name()[0] != '.' && !e.IsDir() {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths, err
}

// absolute resolves a relative path against base, and a path that begins with ~/
// against the home directory.
func (c *Config) absolute(path, base string) string {
	switch {
	case strings.HasPrefix(path, "~/") && c.home != "":
		return filepath.Join(c.home, path[2:])
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}
