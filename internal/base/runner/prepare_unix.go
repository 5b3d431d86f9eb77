//go:build unix

package runner

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// probeScript takes a working directory, a directory for temporary files, and the places where
// a program may be. It prints whether the second can be used, and the first program that can.
const probeScript = `[ -z "$1" ] || cd -P -- "$1" || exit 3
if [ -d "$2" ] && [ -w "$2" ] && [ -x "$2" ]; then echo usable; else echo; fi
shift 2
for path do
	if [ -f "$path" ] && [ -x "$path" ]; then printf %s "$path"; exit; fi
done
exit 4`

// The script's exit statuses.
const (
	noDirectory = 3
	noProgram   = 4
)

// prepareAsUser finds the program and checks the directories in a process of the command's own
// user. Root can reach what the user cannot, and on NFS the reverse is also true.
func (c *Prepared) prepareAsUser(identity []string) error {
	places, err := placesOf(c.Path)
	if err != nil {
		return err
	}
	tempDir := os.Getenv("TMPDIR")
	probe := Prepared{Executable: "/bin/sh", Environment: identity, Credential: c.Credential, Command: Command{
		Path: "/bin/sh", Args: append([]string{"-c", probeScript, "sh", c.Dir, tempDir}, places...),
		Timeout: 30 * time.Second, // A file server may be down.
	}}
	p, err := probe.Start(context.Background())
	if err != nil {
		return fmt.Errorf("running as %s: %w", c.User, err)
	}
	r, err := p.Wait(context.Background())
	switch {
	case err != nil:
		return fmt.Errorf("checking the working directory and the program as %s: %w", c.User, err)
	case r.ExitCode == noDirectory:
		return fmt.Errorf("the working directory %s does not exist, or %s may not enter it", c.Dir, c.User)
	case r.ExitCode == noProgram:
		return fmt.Errorf("the program %s does not exist, or %s may not run it", c.Path, c.User)
	case r.ExitCode != 0:
		return fmt.Errorf("running as %s: sh %w", c.User, r.Err())
	}
	verdict, executable, _ := strings.Cut(string(r.Stdout), "\n")
	c.Executable, c.Environment = executable, environment(c.Command, identity)
	if inherited := slices.Index(c.Environment, "TMPDIR="+tempDir); inherited >= 0 && verdict != "usable" {
		c.Environment = slices.Delete(c.Environment, inherited, inherited+1)
	}
	return nil
}

// placesOf returns the absolute paths at which [Find] would look for a program.
func placesOf(name string) ([]string, error) {
	if name != filepath.Base(name) {
		path, err := filepath.Abs(name)
		return []string{path}, err
	}
	var places []string
	for _, dir := range SearchPath() {
		if filepath.IsAbs(dir) {
			places = append(places, filepath.Join(dir, name))
		}
	}
	return places, nil
}
