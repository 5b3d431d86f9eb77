// Package migrate writes the NATS equivalent of an MCollective configuration, and
// says what in it needs a person's decision. It changes nothing that it reads.
package migrate

import (
	"cmp"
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

// Options say what to migrate.
type Options struct {
	// From is a folder with server.cfg or client.cfg, or a user's own file.
	From string
	// To is the folder to make. The default is From with "-nats" added.
	To string
	// Brokers, as HOST or HOST:PORT, replace the old middleware's hosts.
	Brokers []string
	// KeepListening has the node listen on the old middleware as well.
	KeepListening bool
}

// A Report is the outcome of a migration.
type Report struct {
	Folder string `json:"folder"`
	// Files are those written, relative to Folder.
	Files    []string  `json:"files"`
	Findings []Finding `json:"findings"`
}

// A Finding is about one place in the old files. It never quotes a secret.
type Finding struct {
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
	// Decide is false for a note on something that needs no action.
	Decide  bool   `json:"decide"`
	Message string `json:"message"`
}

// Place returns the file and, if there is one, the line.
func (f Finding) Place() string {
	if f.Line == 0 {
		return f.File
	}
	return fmt.Sprintf("%s:%d", f.File, f.Line)
}

type migration struct {
	Options
	Report
	// dir is the old configuration's folder, and stage the new one's until it is whole.
	dir, stage string
}

func (m *migration) decide(file string, line int, format string, args ...any) {
	m.Findings = append(m.Findings, Finding{file, line, true, fmt.Sprintf(format, args...)})
}

func (m *migration) note(file string, line int, format string, args ...any) {
	m.Findings = append(m.Findings, Finding{file, line, false, fmt.Sprintf(format, args...)})
}

// Run makes the new folder, whole or not at all.
func Run(o Options) (_ Report, err error) {
	m := &migration{Options: o, Report: Report{Findings: []Finding{}}}
	if m.From, err = filepath.Abs(o.From); err != nil {
		return Report{}, err
	}
	sources, err := m.sources()
	if err != nil {
		return Report{}, err
	}
	if m.Folder, err = filepath.Abs(cmp.Or(o.To, m.From+"-nats")); err != nil {
		return Report{}, err
	}
	if _, err := os.Lstat(m.Folder); err == nil {
		return Report{}, fmt.Errorf("%s exists already; remove it, or name another folder with --to", m.Folder)
	}
	if strings.HasPrefix(m.Folder, m.From+string(filepath.Separator)) {
		return Report{}, fmt.Errorf("%s is inside %s, which is to stay as it is; "+
			"name another folder with --to", m.Folder, m.From)
	}
	if m.stage, err = os.MkdirTemp(filepath.Dir(m.Folder), ".migrate-"); err != nil {
		return Report{}, fmt.Errorf("cannot write beside %s: %w; "+
			"name another folder with --to", m.Folder, errors.Unwrap(err))
	}
	defer os.RemoveAll(m.stage)

	for _, source := range sources {
		if err := m.convert(source); err != nil {
			return Report{}, err
		}
	}
	old, err := os.Stat(m.dir)
	if err != nil {
		return Report{}, err
	}
	if err := errors.Join(os.Chmod(m.stage, old.Mode().Perm()|0o700), os.Rename(m.stage, m.Folder)); err != nil {
		return Report{}, err
	}
	slices.Sort(m.Files)
	slices.SortStableFunc(
		m.Findings, func(a, b Finding) int { return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line) },
	)
	m.Files, m.Findings = slices.Compact(m.Files), slices.Compact(m.Findings)
	return m.Report, nil
}

// A source is a main file, and the name of its equivalent.
type source struct {
	path, name string
	role       config.Role
}

func (m *migration) sources() (found []source, err error) {
	info, err := os.Stat(m.From)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		m.dir = filepath.Dir(m.From)
		if filepath.Base(m.From) == "server.cfg" {
			return []source{{m.From, "server.cfg", config.Node}}, nil
		}
		return []source{{m.From, "client.cfg", config.Client}}, nil
	}
	m.dir = m.From
	for _, s := range []source{{name: "server.cfg", role: config.Node}, {name: "client.cfg", role: config.Client}} {
		s.path = filepath.Join(m.dir, s.name)
		if textfile.Stat(s.path).Exists() {
			found = append(found, s)
		}
	}
	if found == nil {
		return nil, fmt.Errorf("%s has neither server.cfg nor client.cfg", m.From)
	}
	return found, nil
}

// write stores a file of the new folder, open to no more users than its original.
func (m *migration) write(name, original string, content []byte) error {
	info, err := os.Stat(original)
	if err != nil {
		return err
	}
	folder, err := os.Stat(filepath.Dir(original))
	if err != nil {
		return err
	}
	path := filepath.Join(m.stage, name)
	if err := os.MkdirAll(filepath.Dir(path), folder.Mode().Perm()|0o700); err != nil {
		return err
	}
	mode := info.Mode().Perm()
	if mode&0o004 == 0 {
		mode &= 0o700 // The copy's group may be another.
	}
	m.Files = append(m.Files, filepath.ToSlash(name))
	return os.WriteFile(path, content, mode|0o200)
}

// files returns the paths of the files in one folder of the old configuration.
func (m *migration) files(folder string) (paths []string, err error) {
	entries, err := os.ReadDir(filepath.Join(m.dir, folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		path := filepath.Join(m.dir, folder, entry.Name())
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			paths = append(paths, path)
		}
	}
	return paths, err
}
