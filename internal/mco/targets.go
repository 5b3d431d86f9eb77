package mco

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"example.org/muster/client"
	"example.org/muster/filter"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
)

// stdinIdleTimeout is how long mco waits for the first byte of a piped stdin, unless --nodes - told
// it to read stdin.
const stdinIdleTimeout = 2 * time.Second

// stdinHint explains a list of nodes that the operator may not have meant to give, as when the
// rest of a script arrives on stdin under "ssh host bash -s".
const stdinHint = "With no filter, stdin was read as a list of nodes. " +
	"To leave it unread, give a filter or --all, or add </dev/null."

// selection turns the flags into a selection. It reads stdin only if a flag or the discovery method
// asks for that.
func (a *app) selection(ctx context.Context, f *selectFlags) (client.Selection, error) {
	sel := f.chosen
	if _, err := filter.Parse(sel.Filter); err != nil {
		return sel, err
	}
	cfg, err := a.config()
	if err != nil {
		return sel, err
	}
	file, method := f.nodesFile, strings.ToLower(cmp.Or(f.method, config.DefaultDiscoveryMethod.Get(cfg)))
	switch method {
	case "roster":
	case "mc":
		sel.Broadcast = true
	case "stdin":
		file = cmp.Or(file, "-")
	case "flatfile":
		files := slices.Concat([]string{file}, f.options, config.DefaultDiscoveryOptions.Get(cfg))
		file = cmp.Or(files...)
		if file == "" {
			return sel, errors.New("the flatfile method needs a file: give --nodes FILE")
		}
	default:
		return sel, fmt.Errorf("unknown discovery method %q; there are roster, mc, flatfile and stdin", method)
	}
	if len(f.options) > 0 && method != "flatfile" && method != "stdin" {
		return sel, errors.New("--disc-option names the file of --disc-method flatfile; --nodes FILE does both")
	}
	if file != "" && sel.Nodes == nil {
		sel.Nodes, err = a.readNodes(ctx, file)
	}
	return sel, err
}

// defaultSelection returns the selection of a call without flags, but leaves stdin unread.
func (a *app) defaultSelection(ctx context.Context) (client.Selection, error) {
	cfg, err := a.config()
	if err != nil {
		return client.Selection{}, err
	}
	flags := &selectFlags{chosen: client.Selection{Collective: config.MainCollective.Get(cfg)}}
	if strings.EqualFold(config.DefaultDiscoveryMethod.Get(cfg), "stdin") {
		return flags.chosen, nil
	}
	return a.selection(ctx, flags)
}

// readNodes reads the file that --nodes names. The name - is stdin.
func (a *app) readNodes(ctx context.Context, file string) ([]string, error) {
	var text []byte
	var err error
	if file == "-" {
		file = "stdin"
		text, err = readOrCancel(ctx, func() ([]byte, error) { return textfile.ReadFrom(a.stdin) })
	} else {
		text, err = textfile.Read(file)
	}
	if err != nil {
		return nil, err
	}
	return parseNodes(file, text)
}

// selectionOrPiped returns the flags' selection. If they select nothing, it takes the nodes that are piped in.
func (a *app) selectionOrPiped(ctx context.Context, f *selectFlags) (client.Selection, error) {
	sel, err := a.selection(ctx, f)
	if err == nil && sel.Filter.IsZero() && sel.Nodes == nil && !f.all {
		sel.Nodes, _, err = a.pipedNodes(ctx)
	}
	return sel, err
}

// pipedNodes returns the targets on stdin, if stdin is a pipe or a file. piped is false for any
// other stdin. nodes is nil if the input had no byte, or stayed idle for stdinIdleTimeout. The
// output of another mco is always a list, and is read to its end.
func (a *app) pipedNodes(ctx context.Context) (nodes []string, piped bool, err error) {
	// Some shells, and sshd, use sockets as pipes.
	info, err := a.stdin.Stat()
	if err != nil || info.Mode().Type()&^(fs.ModeNamedPipe|fs.ModeSocket) != 0 {
		return nil, false, nil
	}
	input := bufio.NewReader(a.stdin)
	idleCtx, cancel := context.WithTimeout(ctx, stdinIdleTimeout)
	defer cancel()
	peek := sync.OnceValues(func() ([]byte, error) { return input.Peek(1) })
	_, err = readOrCancel(idleCtx, peek)
	if err != nil && !isMarkedPipe(a.stdin) {
		return nil, true, ctx.Err()
	}
	text, err := readOrCancel(ctx, func() ([]byte, error) {
		_, _ = peek() // The first read may still be waiting. The next one meets any error again.
		return textfile.ReadFrom(input)
	})
	if err != nil {
		return nil, true, fmt.Errorf("reading targets from stdin: %w", err)
	}
	nodes, err = parseNodes("stdin", text)
	if err == nil && len(nodes) == 0 {
		err = fmt.Errorf("%w: the list of nodes is empty", client.ErrNoTargets)
	}
	if err != nil {
		err = fmt.Errorf("%w\n%s", err, stdinHint)
	}
	return nodes, true, err
}

// parseNodes reads one name on each line, or the output of --json or --jsonl. An empty list gives
// an empty slice and never nil, because nil selects every node.
func parseNodes(source string, text []byte) ([]string, error) {
	if start := bytes.TrimSpace(text); len(start) > 0 && (start[0] == '[' || start[0] == '{') {
		nodes, err := parseJSONNodes(start)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		return nodes, nil
	}
	nodes, number := []string{}, 0
	for line := range strings.Lines(string(text)) {
		number++
		name, _, _ := strings.Cut(line, "#")
		name = strings.TrimSpace(name)
		if protocol.ValidName(name) {
			nodes = append(nodes, name)
		} else if name != "" {
			return nil, fmt.Errorf("%s:%d: %.80q is not a node's name; put one name on each line", source, number, name)
		}
	}
	return nodes, nil
}

func parseJSONNodes(text []byte) ([]string, error) {
	nodes := []string{}
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		var value json.RawMessage
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return nodes, nil
		}
		if err != nil {
			return nil, fmt.Errorf("not valid JSON: %w", err)
		}
		var entries []json.RawMessage
		if json.Unmarshal(value, &entries) != nil {
			entries = []json.RawMessage{value}
		}
		for _, entry := range entries {
			var named struct{ Sender, Certname, Identity string }
			if json.Unmarshal(entry, &named.Sender) != nil {
				_ = json.Unmarshal(entry, &named) // Any other shape leaves no name, which is refused below.
			}
			name := cmp.Or(named.Sender, named.Certname, named.Identity)
			if !protocol.ValidName(name) {
				return nil, fmt.Errorf("entry %d is not a node's name, "+
					"nor an object with one as sender, certname or identity", len(nodes)+1)
			}
			nodes = append(nodes, name)
		}
	}
}
