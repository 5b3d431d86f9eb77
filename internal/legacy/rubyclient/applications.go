package rubyclient

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/base/trustedfile"
)

var (
	applicationFile = regexp.MustCompile(`^[A-Za-z]\w*\.rb$`)
	descriptionLine = regexp.MustCompile(`(?m)^\s*description[ (]*(?:"([^"\n]*)"|'([^'\n]*)')`)
)

// An Application is a site's command, in LIBDIR/mcollective/application/NAME.rb.
type Application struct {
	Name, File, Libdir string
}

// Applications lists the applications in some libdirs. Of two with one name, it keeps that of the
// later libdir. Call [CheckLibdir] before running one.
func Applications(libdirs []string) (found []Application) {
	for _, libdir := range slices.Backward(libdirs) {
		dir := filepath.Join(libdir, "mcollective", "application")
		entries, _ := os.ReadDir(dir) // Most libdirs have no such folder.
		for _, entry := range entries {
			name := strings.TrimSuffix(entry.Name(), ".rb")
			taken := slices.ContainsFunc(found, func(a Application) bool { return a.Name == name })
			if applicationFile.MatchString(entry.Name()) && !entry.IsDir() && !taken {
				found = append(found, Application{Name: name, File: filepath.Join(dir, entry.Name()), Libdir: libdir})
			}
		}
	}
	return found
}

// Description returns the text that the application's file gives to "description", or nothing. It
// does not run the file.
func (a Application) Description() string {
	if checkFile(a.File) != nil {
		return ""
	}
	text, _ := textfile.Read(a.File) // Running the application reports the error.
	match := descriptionLine.FindSubmatch(text)
	if match == nil {
		return ""
	}
	return cmp.Or(string(match[1]), string(match[2]))
}

// CheckLibdir returns an error if another user could change or replace a Ruby file that a client may
// load from a libdir. That is any file but those of agents and data plugins. The error is
// [ErrNoClientCode] if there is no such file.
func CheckLibdir(libdir string) error {
	result := ErrNoClientCode
	var walk func(dir string, depth int) error
	walk = func(dir string, depth int) error {
		entries, err := os.ReadDir(dir)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			info, statErr := os.Stat(path) // Ruby follows links, so the check does too.
			switch {
			case err != nil || statErr != nil:
			case depth == 0 && (entry.Name() == "agent" || entry.Name() == "data"):
			case info.IsDir() && depth == maxDepth:
				err = fmt.Errorf("%s has more than %d folders above it in the libdir", path, maxDepth)
			case info.IsDir():
				err = walk(path, depth+1)
			case filepath.Ext(path) == ".rb":
				err, result = checkFile(path), nil
			}
		}
		return err
	}
	if err := walk(filepath.Join(libdir, "mcollective"), 0); err != nil {
		return err
	}
	return result
}

// maxDepth ends a loop of links.
const maxDepth = 16

// ErrNoClientCode means that a libdir has no Ruby file for clients, so it need not be on their load path.
var ErrNoClientCode = errors.New("the libdir has no Ruby files for clients")

func checkFile(path string) error {
	if err := trustedfile.CheckOwners(path); err != nil {
		return err
	}
	return trustedfile.Check(path)
}
