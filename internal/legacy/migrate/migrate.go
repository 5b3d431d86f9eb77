// Package migrate writes Muster's equivalent of an MCollective or Choria configuration, and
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
	// From is a configuration folder, or one file, such as a user's own.
	From string
	// To is the folder to make. The default is From with "-nats" added.
	To string
	// Brokers, as HOST or HOST:PORT, replace the old middleware's hosts.
	Brokers []string
	// KeepListening has the node listen on the old middleware as well.
	KeepListening bool
	// Commands are the names of mco's own commands, which a site's application cannot take.
	Commands []string
	// Getenv reads the environment; nil means os.Getenv.
	Getenv func(string) string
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
	// origins says where the lines that were folded into a main file came from.
	origins map[place]place
	// nodesCallers is plugin.x509.callers, once a Choria server's file has been converted.
	nodesCallers []string
}

type place struct {
	file string
	line int
}

func (m *migration) add(file string, line int, decide bool, message string) {
	if origin, isFolded := m.origins[place{file, line}]; isFolded {
		file, line = origin.file, origin.line
	}
	if f := (Finding{file, line, decide, message}); !slices.Contains(m.Findings, f) {
		m.Findings = append(m.Findings, f)
	}
}

func (m *migration) decide(file string, line int, format string, args ...any) {
	m.add(file, line, true, fmt.Sprintf(format, args...))
}

func (m *migration) note(file string, line int, format string, args ...any) {
	m.add(file, line, false, fmt.Sprintf(format, args...))
}

// oldPath returns the file that a path in the old configuration names.
func (m *migration) oldPath(path string) string {
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		return filepath.Join(cmp.Or(m.Getenv("HOME"), m.Getenv("USERPROFILE")), rest)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(m.dir, path)
}

// Run makes the new folder, whole or not at all.
func Run(o Options) (_ Report, err error) {
	m := &migration{Options: o, Report: Report{Findings: []Finding{}}, origins: map[place]place{}}
	if m.Getenv == nil {
		m.Getenv = os.Getenv
	}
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
	if len(m.Files) == 0 {
		return Report{}, fmt.Errorf("%s starts no network broker of Choria's, so there is nothing to convert", sources[0].path)
	}
	old, err := os.Stat(m.dir)
	if err != nil {
		return Report{}, err
	}
	if err := errors.Join(os.Chmod(m.stage, old.Mode().Perm()|0o700), os.Rename(m.stage, m.Folder)); err != nil {
		return Report{}, err
	}
	for _, source := range sources {
		m.checkResult(source)
	}
	slices.Sort(m.Files)
	slices.SortStableFunc(
		m.Findings, func(a, b Finding) int { return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line) },
	)
	m.Files = slices.Compact(m.Files)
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
	mains := []source{
		{name: "server.cfg", role: config.Node}, {name: "client.cfg", role: config.Client},
		{name: "broker.cfg", role: config.Broker},
	}
	if !info.IsDir() {
		m.dir = filepath.Dir(m.From)
		s := mains[1]
		if at := slices.IndexFunc(mains, func(s source) bool { return s.name == stem(m.From)+".cfg" }); at >= 0 {
			s = mains[at]
		}
		s.path = m.From
		return []source{s}, nil
	}
	m.dir = m.From
	for _, s := range mains {
		// Choria's files end in .conf. MCollective has no broker's file.
		usual := filepath.Join(m.dir, s.name)
		choria := strings.TrimSuffix(usual, ".cfg") + ".conf"
		hasUsual := s.role != config.Broker && textfile.Stat(usual).Exists()
		switch {
		case textfile.Stat(choria).Exists():
			s.path = choria
			if hasUsual {
				m.decide(usual, 0, "%s was converted in place of this file; name this one to convert it", filepath.Base(choria))
			}
		case hasUsual:
			s.path = usual
		default:
			continue
		}
		found = append(found, s)
	}
	if found == nil {
		return nil, fmt.Errorf("%s has neither server.cfg nor client.cfg, "+
			"nor Choria's server.conf, client.conf or broker.conf", m.From)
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
