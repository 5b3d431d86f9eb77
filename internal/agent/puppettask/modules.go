package puppettask

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/internal/base/puppettype"
	"example.org/muster/internal/base/taskname"
	"example.org/muster/internal/base/textfile"
)

// Options adapt [Load] to a node. Each is optional.
type Options struct {
	// Trust returns an error for a file that must not be used.
	Trust func(path string) error
	// Watch is told of each path whose change could change the result, before that path is read.
	Watch func(path string)
}

// Modules is what a module path holds.
type Modules struct {
	// Tasks is sorted by name, and includes the broken ones.
	Tasks []*Task
	// Problems says which folders could not be read.
	Problems []error
	dirs     map[string]string
}

type loader struct {
	*Modules
	Options
	// aliases holds the type aliases that have been read. An entry is nil while it is being read.
	aliases map[string]*puppettype.Type
}

// Load reads the tasks of the modules in some directories. Of two modules with one name, the first
// counts. A directory need not exist.
func Load(modulePath []string, options Options) *Modules {
	l := &loader{&Modules{dirs: map[string]string{}}, options, map[string]*puppettype.Type{}}
	if l.Trust == nil {
		l.Trust = func(string) error { return nil }
	}
	if l.Watch == nil {
		l.Watch = func(string) {}
	}
	for _, dir := range modulePath {
		for _, name := range l.list(dir, fs.FileMode.IsDir) {
			if taskname.ValidPart(name) && l.dirs[name] == "" {
				l.dirs[name] = filepath.Join(dir, name)
			}
		}
	}
	for module, dir := range l.dirs {
		l.readModule(module, filepath.Join(dir, "tasks"))
	}
	slices.SortFunc(l.Tasks, func(a, b *Task) int { return strings.Compare(a.Name, b.Name) })
	return l.Modules
}

// list returns the names of a directory's entries of one kind. It follows links.
func (l *loader) list(dir string, isWanted func(fs.FileMode) bool) (names []string) {
	l.Watch(dir)
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		l.Problems = append(l.Problems, err)
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		l.Watch(path)
		info, err := os.Stat(path)
		if err == nil && isWanted(info.Mode()) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// readModule adds a module's tasks. A file that another task names as an implementation is a task
// of its own too, as in Puppet.
func (l *loader) readModule(module, dir string) {
	files := map[string][]string{}
	for _, file := range l.list(dir, fs.FileMode.IsRegular) {
		extension := path.Ext(file)
		name := strings.TrimSuffix(file, extension)
		if taskname.ValidPart(name) && extension != ".md" && extension != ".conf" && !strings.HasSuffix(file, "~") {
			files[name] = append(files[name], file)
		}
	}
	first := len(l.Tasks)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		programs := slices.DeleteFunc(slices.Clone(files[name]), func(file string) bool { return file == name+".json" })
		t := &Task{Name: taskname.Join(module, name), Path: filepath.Join(dir, name+".json")}
		if len(programs) == len(files[name]) {
			t.Path = filepath.Join(dir, programs[0])
		} else {
			t.Metadata, t.Err = l.read(t.Path)
			t.unreadable = t.Err != nil
		}
		if t.Err == nil {
			t.Err = l.describe(t, programs)
		}
		l.Tasks = append(l.Tasks, t)
	}
	linkImplementations(l.Tasks[first:], files)
}

// linkImplementations ties each of one module's tasks to those that list it. files holds the files of each.
func linkImplementations(tasks []*Task, files map[string][]string) {
	for _, t := range tasks {
		_, name := taskname.Split(t.Name)
		isOwn := func(file string) bool { return slices.Contains(files[name], file) }
		onlyImplements := t.Private || path.Ext(t.Path) != ".json"
		for _, other := range tasks {
			if other.unreadable && onlyImplements && t.Err == nil {
				// The other task's sensitive parameters and policies might apply to this one.
				t.Err = fmt.Errorf("%s: it may implement %s, whose metadata must be mended first", t.Path, other.Name)
			}
			if other == t || !slices.ContainsFunc(other.listed, isOwn) {
				continue
			}
			t.inheritMarks(other)
			if onlyImplements {
				t.Implements = append(t.Implements, other.Name)
			}
		}
	}
}

// inheritMarks keeps a parameter sensitive when a task's program is run under its own name.
func (t *Task) inheritMarks(from *Task) {
	if t.Parameters == nil {
		inherited := map[string]Parameter{}
		maps.Copy(inherited, from.marked)
		maps.Copy(inherited, t.Inherited)
		t.Inherited = inherited
	}
	for name, own := range t.Parameters {
		own.Sensitive = own.Sensitive || from.marked[name].Sensitive
		t.Parameters[name] = own
	}
}

func (l *loader) read(path string) ([]byte, error) {
	l.Watch(path)
	if err := l.Trust(path); err != nil {
		return nil, err
	}
	return textfile.Read(path)
}

// Find returns the task with a full name, or nil.
func (m *Modules) Find(name string) *Task {
	for _, t := range m.Tasks {
		if t.Name == name {
			return t
		}
	}
	return nil
}

// Errors returns the problems, and then what is wrong with each broken task.
func (m *Modules) Errors() []error {
	errs := slices.Clone(m.Problems)
	for _, t := range m.Tasks {
		if t.Err != nil {
			errs = append(errs, t.Err)
		}
	}
	return errs
}

// Locate returns the path of an implementation's program or shared file.
func (m *Modules) Locate(name string) (string, error) {
	module, rest, _ := strings.Cut(name, "/")
	folder, below, _ := strings.Cut(rest, "/")
	switch {
	case !fs.ValidPath(strings.TrimSuffix(name, "/")) || strings.ContainsAny(name, `\:`):
		return "", fmt.Errorf("%.200q must be a path within a module, with / between its steps, and no . or .. among them", name)
	case !slices.Contains([]string{"files", "lib", "scripts", "tasks"}, folder):
		return "", fmt.Errorf("%.200q must start with a module's name, and then files, lib, scripts or tasks", name)
	case m.dirs[module] == "":
		return "", fmt.Errorf("%.200q needs the module %s, which is missing", name, module)
	}
	return filepath.Join(m.dirs[module], folder, filepath.FromSlash(below)), nil
}

// checkFile checks that a program or a shared file is there.
func (l *loader) checkFile(name string) error {
	path, err := l.Locate(name)
	if err != nil {
		return err
	}
	l.Watch(path)
	l.Watch(filepath.Dir(path))
	info, err := os.Stat(path)
	switch wantsDir := strings.HasSuffix(name, "/"); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%.200q does not exist", name)
	case err != nil:
		return err
	case info.IsDir() != wantsDir:
		return fmt.Errorf("%.200q must end with / if it is a directory, and only then", name)
	case wantsDir:
		return nil
	}
	return l.Trust(path)
}
