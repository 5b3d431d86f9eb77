// Package rubyclient holds Muster's client library for Ruby, which has the names of MCollective's
// client API, and finds the applications that a site has written for that API.
//
// The library is in the folder lib. It makes each call by running "mco ruby-bridge".
package rubyclient

import (
	"embed"
	"io/fs"
	"os"
)

//go:embed lib
var library embed.FS

// Unpack writes the library to a new private folder, which the caller must remove.
func Unpack() (dir string, err error) {
	files, err := fs.Sub(library, "lib")
	if err != nil {
		return "", err
	}
	dir, err = os.MkdirTemp("", "muster-ruby-")
	if err != nil {
		return "", err
	}
	if err := os.CopyFS(dir, files); err != nil {
		_ = os.RemoveAll(dir) // The first error is the one to report.
		return "", err
	}
	return dir, nil
}

// ScriptArgs returns the arguments with which Ruby runs a script, using the library in dir. With
// wholeFleet, the script's calls may change every node.
func ScriptArgs(dir string, wholeFleet bool, scriptAndArgs []string) []string {
	args := []string{"-I", dir}
	if wholeFleet {
		args = append(args, "-r", "mcollective/muster/whole_fleet")
	}
	return append(append(args, "--"), scriptAndArgs...)
}

// Args returns the arguments with which Ruby runs the application, using the library in dir.
func (a Application) Args(dir string, args []string) []string {
	const start = "MCollective::Applications.run_file(ARGV.shift)"
	return append([]string{"-I", dir, "-r", "mcollective", "-e", start, "--", a.File}, args...)
}
