package runner

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A Prepared command has had its program, account and environment looked up and checked.
// If it has no readers or writers, it can be encoded with gob and started by another process.
type Prepared struct {
	Command
	Executable  string
	Environment []string
	// Credential is nil for a program that runs as this process's own user.
	Credential *Credential
}

// A Credential holds the ids that a program runs with.
type Credential struct {
	UID, GID uint32
	Groups   []uint32
}

// Prepare reports what would keep a program from starting, as far as that can be known
// without starting it: a missing user, or a program or directory that the user cannot reach.
func Prepare(c Command) (Prepared, error) {
	p := Prepared{Command: c}
	identity, err := p.chooseAccount()
	if err != nil {
		return p, err
	}
	if p.Credential != nil {
		return p, p.prepareAsUser(identity)
	}
	p.Executable, err = Find(c.Path)
	if err != nil {
		return p, err
	}
	p.Environment = environment(c, identity)
	return p, checkDir(c.Dir)
}

// Find returns the absolute path of a program. It looks for a bare name on the PATH and
// then in the standard system directories, which a daemon's PATH may lack.
func Find(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err == nil {
		return filepath.Abs(path)
	}
	if name == filepath.Base(name) {
		for _, dir := range systemPath() {
			if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
				return path, nil
			}
		}
	}
	return "", err
}

// checkDir checks the working directory, because exec would report a missing one as a
// missing program.
func checkDir(dir string) error {
	if dir == "" {
		return nil
	}
	info, err := os.Stat(dir)
	if err != nil {
		return fmt.Errorf("the working directory: %w", err)
	}
	if !info.IsDir() {
		return fmt.Errorf("the working directory %s is not a directory", dir)
	}
	return nil
}

// environment returns a program's variables. If a name is repeated, the later value
// wins. identity holds the variables that describe the account.
func environment(c Command, identity []string) []string {
	env := os.Environ()
	if !c.InheritEnv {
		env = slices.DeleteFunc(env, func(setting string) bool {
			name, _, _ := strings.Cut(strings.ToUpper(setting), "=")
			if strings.HasSuffix(name, "_PROXY") {
				return c.User != "" // A proxy's address may hold a password.
			}
			return !isEssentialVariable(name)
		})
	}
	path := "PATH=" + strings.Join(SearchPath(), string(filepath.ListSeparator))
	return slices.Concat(env, []string{path}, identity, c.Env)
}

// SearchPath returns this process's PATH, with the standard system directories added.
func SearchPath() []string {
	path := filepath.SplitList(os.Getenv("PATH"))
	for _, dir := range systemPath() {
		if !slices.Contains(path, dir) {
			path = append(path, dir)
		}
	}
	return path
}
