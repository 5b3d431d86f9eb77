package mco

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/config"
)

// interactive reports whether stdin and stderr are a terminal, so that mco can prompt.
func (a *app) interactive() bool { return a.stderr.terminal && term.IsTerminal(int(a.stdin.Fd())) }

// confirm asks a question and fails unless the answer is yes. With --yes, or with
// no terminal, it asks nothing.
func (a *app) confirm(ctx context.Context, question string) error {
	if a.yes || !a.interactive() {
		return nil
	}
	fmt.Fprintf(a.stderr, "%s [y/N] ", printable.Line(question))
	answer, err := readOrCancel(ctx, func() (string, error) { return bufio.NewReader(a.stdin).ReadString('\n') })
	if err != nil {
		fmt.Fprintln(a.stderr)
	}
	a.stderr.screen.lineEnded()
	yes, _ := config.ParseBool(strings.TrimSpace(answer))
	if err != nil || !yes {
		return errors.New("not confirmed; nothing was sent")
	}
	return nil
}

// passphrase reads a secret from the terminal without echo. It works even if stdin is a pipe of
// targets.
func (a *app) passphrase(prompt string) ([]byte, error) {
	tty := a.stdin
	if a.stderr.terminal && !a.interactive() {
		if opened, err := os.Open(terminalDevice); err == nil {
			defer opened.Close()
			tty = opened
		}
	}
	state, err := term.GetState(int(tty.Fd()))
	if err != nil || !a.stderr.terminal {
		return nil, errors.New("there is no terminal on which to ask for it")
	}
	defer term.Restore(int(tty.Fd()), state) //nolint:errcheck // This restores echo after Ctrl-C, and has no fallback.
	fmt.Fprint(a.stderr, printable.Line(strings.TrimRight(prompt, ": "))+": ")
	defer fmt.Fprintln(a.stderr)
	return readOrCancel(a.ctx, func() ([]byte, error) { return term.ReadPassword(int(tty.Fd())) })
}

// readOrCancel returns the result of read, or ctx's error if ctx ends first. A read of stdin cannot
// be interrupted, so its goroutine is then abandoned.
func readOrCancel[T any](ctx context.Context, read func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := read()
		done <- outcome{value, err}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		var zero T
		return zero, ctx.Err()
	}
}
