package nrpe

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
)

// A source is where a node's checks are defined. It is read for each call, so
// new checks need no restart.
type source struct {
	dirs []string
	// file, if set, is read in place of the directories.
	file string
}

func newSource(cfg *config.Config) (source, error) {
	dir, file, dirs := config.NRPEConfDir.Get(cfg), config.NRPEConfFile.Get(cfg), config.NRPEConfPath.Get(cfg)
	s := source{dirs: defaultDirectories()}
	if dir != "" {
		s.dirs = []string{dir}
	}
	exists := func(dir string) bool { return textfile.Stat(dir).Exists() }
	switch {
	case filepath.IsAbs(file):
		return source{file: file}, nil
	case file != "" && len(s.dirs) > 0:
		return source{file: filepath.Join(s.dirs[0], file)}, nil
	case len(dirs) > 0:
		return source{dirs: dirs}, nil
	case dir == "" && !slices.ContainsFunc(s.dirs, exists):
		return s, errors.New("this host has no directory of NRPE checks: name one with plugin.nrpe.conf_dir")
	}
	return s, nil
}

// read returns the checks by name. If a name is defined twice, the later definition wins.
func (s source) read() (map[string]check, error) {
	checks := map[string]check{}
	if s.file != "" {
		return checks, readChecks(s.file, checks)
	}
	found := false
	for _, dir := range s.dirs {
		files, err := os.ReadDir(dir)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		found = true
		for _, file := range files {
			if name := file.Name(); strings.HasSuffix(name, ".cfg") && !strings.HasPrefix(name, ".") && !file.IsDir() {
				if err := readChecks(filepath.Join(dir, name), checks); err != nil {
					return nil, err
				}
			}
		}
	}
	if !found {
		return nil, fmt.Errorf("there is no directory %s", strings.Join(s.dirs, " or "))
	}
	return checks, nil
}

// readChecks adds a file's command[NAME]=LINE definitions. Its other lines are
// settings of the NRPE daemon.
func readChecks(path string, checks map[string]check) error {
	text, err := textfile.Read(path)
	if err != nil {
		return err
	}
	for i, line := range strings.Split(strings.ReplaceAll(string(text), "\r", "\n"), "\n") {
		key, value, _ := strings.Cut(line, "=")
		keyword, name, _ := strings.Cut(key, "[")
		name, closed := strings.CutSuffix(strings.TrimSpace(name), "]")
		name = strings.TrimSpace(name)
		if closed && strings.EqualFold(strings.TrimSpace(keyword), "command") {
			checks[name] = check{name: name, line: strings.TrimSpace(value), place: fmt.Sprintf("%s:%d", path, i+1)}
		}
	}
	return nil
}
