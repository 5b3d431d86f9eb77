package sshkey

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"example.org/muster/internal/base/textfile"
)

// maxIncludeDepth is sshd's own limit on nested Include lines.
const maxIncludeDepth = 16

// sshdSettings are the settings of the host's sshd that also apply to callers.
type sshdSettings struct {
	// revokedKeys has the file of every RevokedKeys line. A line in a Match block applies
	// to all callers, because a call has no address or connection to match.
	revokedKeys []string
	// usePAM is the first value of UsePAM, in lower case.
	usePAM string
}

// readSSHDConfig returns the defaults if path is empty or names no file.
func readSSHDConfig(path string) (sshdSettings, error) {
	var s sshdSettings
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	err := s.read(path, filepath.Dir(path), 0)
	return s, err
}

// read adds the settings of one file. Relative paths in Include lines start at dir.
func (s *sshdSettings) read(path, dir string, depth int) error {
	if depth > maxIncludeDepth {
		return fmt.Errorf("%s: Include lines are nested too deeply", path)
	}
	text, err := textfile.Read(path)
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(text)) {
		keyword, arguments := splitSSHDLine(line)
		for _, argument := range arguments {
			// The sshd of Windows has this placeholder.
			argument = strings.Replace(argument, "__PROGRAMDATA__", os.Getenv("ProgramData"), 1)
			switch {
			case keyword == "usepam" && s.usePAM == "":
				s.usePAM = strings.ToLower(argument)
			case keyword == "revokedkeys" && !strings.EqualFold(argument, "none"):
				s.revokedKeys = append(s.revokedKeys, argument)
			case keyword == "include":
				if err := s.include(argument, dir, depth+1); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (s *sshdSettings) include(pattern, dir string, depth int) error {
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(dir, pattern)
	}
	// Glob passes over a folder that it cannot read, which could hide a RevokedKeys line.
	if _, err := os.ReadDir(filepath.Dir(pattern)); errors.Is(err, fs.ErrPermission) {
		return err
	}
	paths, err := filepath.Glob(pattern)
	if err != nil {
		return fmt.Errorf("the Include of %s: %w", pattern, err)
	}
	for _, path := range paths {
		// Unlike Go's, the C library's wildcards do not match a leading dot.
		if filepath.Base(path)[0] == '.' && filepath.Base(pattern)[0] != '.' {
			continue
		}
		if err := s.read(path, dir, depth); err != nil {
			return err
		}
	}
	return nil
}

// splitSSHDLine returns a line's keyword in lower case, and its arguments without their
// quotes. White space or an equals sign follows the keyword, and # begins a comment.
func splitSSHDLine(line string) (keyword string, arguments []string) {
	line = strings.TrimSpace(line)
	end := strings.IndexAny(line, " \t=")
	if end < 0 {
		return "", nil
	}
	keyword = strings.ToLower(line[:end])
	rest := strings.TrimLeft(line[end:], " \t=")
	for rest != "" && rest[0] != '#' {
		var argument string
		argument, rest = cutSSHDArgument(rest)
		arguments = append(arguments, argument)
	}
	return keyword, arguments
}

func cutSSHDArgument(text string) (argument, rest string) {
	var word strings.Builder
	var quote byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text) && strings.IndexByte(`\"' `, text[i+1]) >= 0:
			i++
			word.WriteByte(text[i])
		case quote == 0 && (c == ' ' || c == '\t'):
			return word.String(), strings.TrimLeftFunc(text[i:], unicode.IsSpace)
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote != 0 && c == quote:
			quote = 0
		default:
			word.WriteByte(c)
		}
	}
	return word.String(), ""
}
