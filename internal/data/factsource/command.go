package factsource

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"example.org/muster/facts"
	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
)

const (
	savedVersion = 1
	// firstRetry is the longest wait after a failed run while the command has never
	// succeeded.
	firstRetry = time.Minute
)

// savedOutput is the stored form of the command's last good output. With it, a
// restarted node registers with its facts at once, and nodes that restart together do
// not all run the command together.
type savedOutput struct {
	Version int       `json:"version"`
	Command string    `json:"command"`
	Time    time.Time `json:"time"`
	Facts   facts.Set `json:"facts"`
}

// A command is a program that prints facts, run in the background on an interval.
type command struct {
	line            string
	run             func() (facts.Set, error)
	exclude         []string
	interval, splay time.Duration
	savePath        string // savePath is empty if a later release wrote the file, which must not be overwritten.
	saveProblem     error

	health
	facts   facts.Set
	due     time.Time
	running chan outcome // Nil between runs.
}

type outcome struct {
	facts        facts.Set
	err, saveErr error
}

func newCommand(ctx context.Context, cfg *config.Config) *command {
	line := config.FactsCommand.Get(cfg)
	if line == "" {
		return nil
	}
	dir, timeout := cfg.Dir(), config.FactsCommandTimeout.Get(cfg)
	c := &command{
		line:     line,
		run:      func() (facts.Set, error) { return runCommand(ctx, line, dir, timeout) },
		exclude:  config.FactsCommandExclude.Get(cfg),
		interval: config.FactsCommandInterval.Get(cfg),
		savePath: filepath.Join(config.StateDir.Get(cfg), "command-facts.json"),
	}
	c.splay = min(config.FactsCommandSplay.Get(cfg), c.interval)
	c.restore()
	return c
}

func (c *command) restore() {
	var last savedOutput
	data, err := os.ReadFile(c.savePath)
	if err == nil {
		err = json.Unmarshal(data, &last)
	}
	switch {
	case last.Version > savedVersion:
		c.saveProblem = fmt.Errorf("%s has version %d, from a later release; delete it to have it written again",
			c.savePath, last.Version)
		c.savePath = ""
	case err == nil && last.Command == c.line:
		c.facts, c.loaded = last.Facts.Without(c.exclude), true
		c.schedule(c.interval - min(max(time.Since(last.Time), 0), c.interval))
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		c.fail(c.savePath, err)
	}
}

func (c *command) schedule(wait time.Duration) {
	c.due = time.Now().Add(wait + rand.N(c.splay+1))
}

// poll starts a run that is due, and reports whether one has ended.
func (c *command) poll() (ended bool) {
	if c.running == nil && !time.Now().Before(c.due) {
		done := make(chan outcome, 1)
		c.running = done
		go func() {
			set, err := c.run()
			set = set.Without(c.exclude)
			result := outcome{facts: set, err: err}
			if err == nil {
				result.saveErr = c.save(set)
			}
			done <- result
		}()
	}
	select {
	case result := <-c.running:
		c.running = nil
		c.record(result)
		return true
	default:
		return false
	}
}

func (c *command) record(result outcome) {
	switch {
	case result.err != nil:
		c.fail("facts.command", result.err)
	case result.saveErr != nil:
		c.facts, c.health = result.facts, health{
			loaded: true, problem: "facts.command: its facts will not outlast a restart: " + result.saveErr.Error(),
		}
	default:
		c.facts, c.health = result.facts, health{loaded: true}
	}
	if c.loaded {
		c.schedule(c.interval)
	} else {
		c.schedule(min(c.interval, firstRetry))
	}
}

func (c *command) save(set facts.Set) error {
	if c.savePath == "" {
		return c.saveProblem
	}
	data, err := json.Marshal(savedOutput{Version: savedVersion, Command: c.line, Time: time.Now(), Facts: set})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(c.savePath), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(c.savePath, data, 0o600)
}

func runCommand(ctx context.Context, line, dir string, timeout time.Duration) (facts.Set, error) {
	if runtime.GOOS == "windows" { // There a backslash separates directories.
		line = strings.ReplaceAll(line, `\`, `\\`)
	}
	words, err := shellquote.Split(line)
	if err != nil || len(words) == 0 {
		return facts.Set{}, errors.Join(errors.New("it names no program"), err)
	}
	program := words[0]
	if filepath.Base(program) != program && !filepath.IsAbs(program) {
		program = filepath.Join(dir, program)
	}
	output, err := runner.Output(ctx, runner.Command{
		Path: program, Args: words[1:], Dir: dir, Timeout: timeout, Limit: textfile.MaxSize,
	})
	if err != nil {
		return facts.Set{}, err
	}
	text, err := textfile.ReadFrom(bytes.NewReader(output))
	if err != nil {
		return facts.Set{}, err
	}
	set, err := parseFacts(text)
	if err != nil {
		return facts.Set{}, fmt.Errorf("its output: %w", err)
	}
	return set, nil
}
