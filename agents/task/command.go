package task

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/internal/agent/puppettask"
	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/base/taskname"
	"example.org/muster/internal/config"
)

// outputLimit is how much of stdout, and of stderr, is kept.
const outputLimit = 16 << 20

// command returns how to run an installed implementation with its parameters.
func (p platform) command(
	installed *installation, chosen puppettask.Implementation, params parameters,
) (c runner.Command, err error) {
	program := installed.path(chosen.Program)
	words, err := p.interpreter(program)
	if err != nil {
		return c, err
	}
	c = runner.Command{Dir: installed.dir, TempDir: installed.dir, Limit: outputLimit, Spool: true}
	var stdin []byte
	switch chosen.InputMethod {
	case puppettask.PowerShell:
		if extension(program) != "ps1" {
			return c, errors.New("the input method powershell is only for a .ps1 file")
		}
		words = append(words, installed.path(wrapperName))
		stdin = encodeForPowerShell(params)
		err = installed.write(wrapperName, wrapper)
	case puppettask.Stdin, puppettask.Both:
		stdin, err = json.Marshal(params)
	}
	if err == nil && (chosen.InputMethod == puppettask.Environment || chosen.InputMethod == puppettask.Both) {
		c.Env, err = params.environment()
	}
	if p.puppetPath != nil {
		path := slices.Concat(runner.SearchPath(), p.puppetPath)
		c.Env = append(c.Env, "PATH="+strings.Join(path, string(filepath.ListSeparator)))
	}
	words = append(words, program)
	c.Path, c.Args, c.Stdin = words[0], words[1:], bytes.NewReader(stdin)
	return c, err
}

func extension(program string) string {
	return strings.ToLower(strings.TrimPrefix(filepath.Ext(program), "."))
}

// interpreter returns the words that come before a program's path. There are none for a compiled one.
func (p platform) interpreter(program string) ([]string, error) {
	kind := extension(program)
	var words []string
	if taskname.ValidPart(kind) {
		var err error
		words, err = runner.Split(config.TaskInterpreter(kind).Get(p.cfg))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", config.TaskInterpreter(kind).Name(), err)
		}
	}
	switch {
	case kind == "ps1":
		if len(words) == 0 && onWindows {
			words = []string{"powershell.exe"}
		} else if len(words) == 0 {
			words = []string{"pwsh"}
		}
		return append(words, "-NoProfile", "-NonInteractive", "-NoLogo", "-ExecutionPolicy", "Bypass", "-File"), nil
	case len(words) > 0:
		return words, nil
	case onWindows:
		return p.windowsInterpreter(kind)
	}
	return scriptInterpreter(program)
}

func (p platform) windowsInterpreter(kind string) ([]string, error) {
	switch {
	case slices.Contains([]string{"exe", "bat", "cmd"}, kind):
		return nil, nil
	case kind == "rb" && p.puppetPath != nil:
		return []string{filepath.Join(p.puppetPath[1], "ruby.exe")}, nil
	case kind == "rb":
		return []string{"ruby.exe"}, nil
	case kind == "pp" && p.puppetPath != nil:
		return []string{filepath.Join(p.puppetPath[0], "puppet.bat"), "apply"}, nil
	}
	return nil, fmt.Errorf("on Windows, such a file needs %s", config.TaskInterpreter(kind).Name())
}

// scriptInterpreter reads a #! line as the kernel would, in order to say what is wrong with it. As in
// a shell, text without one is a shell script.
func scriptInterpreter(program string) ([]string, error) {
	content, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	first, _, _ := bytes.Cut(content, []byte("\n"))
	line, isScript := strings.CutPrefix(string(first), "#!")
	switch {
	case !isScript && bytes.IndexByte(content, 0) >= 0:
		return nil, nil
	case strings.HasPrefix(line, "\ufeff"):
		return nil, errors.New("it starts with a byte order mark; save it without one")
	case strings.HasSuffix(line, "\r"):
		return nil, errors.New("it has CRLF line ends; save it with LF")
	case !isScript:
		return []string{"/bin/sh"}, nil
	}
	line = strings.TrimSpace(line)
	words := []string{line}
	if end := strings.IndexAny(line, " \t"); end >= 0 {
		words = []string{line[:end], strings.TrimSpace(line[end:])}
	}
	if _, err := os.Stat(words[0]); err != nil {
		return nil, fmt.Errorf("this node lacks %.200q, which its #! line names; install that, or set %s",
			words[0], config.TaskInterpreter(cmp.Or(extension(program), "EXTENSION")).Name())
	}
	return words, nil
}
