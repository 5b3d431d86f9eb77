//go:build unix

package nrpe

import (
	"errors"
	"fmt"
	"strings"

	"github.com/kballard/go-shellquote"

	"example.org/muster/internal/base/runner"
)

const workingDirectory = "/"

// defaultDirectories returns the directories that Debian and Red Hat use.
func defaultDirectories() []string { return []string{"/etc/nagios/nrpe.d", "/etc/nrpe.d"} }

func shellCommand(line string) runner.Command {
	return runner.Command{Path: "/bin/sh", Args: []string{"-c", line}}
}

// splitWords splits a line as the shell would, and refuses one for which the
// shell would do more than split it.
func splitWords(line string) ([]string, error) {
	words, err := shellquote.Split(line)
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	if needsShell(macro().ReplaceAllString(line, "x")) {
		return nil, errors.New("has both $ARGn$ and shell syntax, and arguments never pass through a shell: " +
			"move the line into a script that takes them")
	}
	return words, nil
}

func needsShell(line string) bool {
	var quote rune
	escaped := false
	for _, c := range line {
		switch {
		case escaped:
			escaped = false
		case c == quote:
			quote = 0
		case quote == '\'':
		case c == '\\':
			escaped = true
		case c == '$' || c == '`':
			return true
		case quote == '"':
		case c == '\'' || c == '"':
			quote = c
		case strings.ContainsRune("|&;<>()", c):
			return true
		}
	}
	return false
}
