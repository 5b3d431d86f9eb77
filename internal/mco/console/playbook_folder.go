package console

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"example.org/muster/internal/mco/playbook"
)

// mostPlaybooks bounds the listing of a folder that was named by mistake, such as a home folder.
const mostPlaybooks = 500

var errNoPlaybookFolder = errors.New("this console has no playbooks; start it with mco ui --playbooks FOLDER")

// A playbookFolder is the folder whose playbooks the console offers. It is empty if there is none.
// A playbook's name is its path within the folder, with slashes.
type playbookFolder string

func isPlaybookName(name string) bool {
	extension := strings.ToLower(path.Ext(name))
	hidden := strings.HasPrefix(name, ".") || strings.Contains(name, "/.")
	return fs.ValidPath(name) && !hidden && (extension == ".yaml" || extension == ".yml")
}

// path returns the file of a playbook. Neither the name nor a link may lead out of the folder.
func (folder playbookFolder) path(name string) (string, error) {
	if folder == "" {
		return "", errNoPlaybookFolder
	}
	root, err := os.OpenRoot(string(folder))
	if err != nil {
		return "", err
	}
	defer root.Close()
	if isPlaybookName(name) {
		info, err := root.Stat(filepath.FromSlash(name))
		if err == nil && info.Mode().IsRegular() {
			return filepath.Join(string(folder), filepath.FromSlash(name)), nil
		}
	}
	return "", fmt.Errorf("there is no playbook %.200q in %s", name, folder)
}

func (folder playbookFolder) load(name string) (*playbook.Playbook, error) {
	file, err := folder.path(name)
	if err != nil {
		return nil, err
	}
	return playbook.Load(file)
}

// names lists the folder's YAML files, in order.
func (folder playbookFolder) names() (names []string, err error) {
	if folder == "" {
		return nil, nil
	}
	err = fs.WalkDir(os.DirFS(string(folder)), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case name == ".":
			return err
		case len(names) == mostPlaybooks:
			return fs.SkipAll
		case entry.IsDir() && (err != nil || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case !isPlaybookName(name):
			return nil
		}
		if _, err := folder.path(name); err == nil {
			names = append(names, name)
		}
		return nil
	})
	return names, err
}

// find returns the name of the playbook that a record or a proposal calls by one of these paths. They
// may be from another machine, so the longest end of a path that is in the folder counts. Whoever runs
// the playbook compares its digest.
func (folder playbookFolder) find(paths ...string) (string, error) {
	if folder == "" {
		return "", errNoPlaybookFolder
	}
	for _, recorded := range paths {
		name := strings.ReplaceAll(recorded, `\`, "/")
		for more := true; more; _, name, more = strings.Cut(name, "/") {
			if _, err := folder.path(name); err == nil {
				return name, nil
			}
		}
	}
	return "", fmt.Errorf("the playbook %.200q is not in %s", paths[len(paths)-1], folder)
}
