package ruby

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy/rubyclient"
)

//go:embed aggregate.rb
var aggregateScript string

// maxSummaries is the limit on the text of one call's aggregates, in bytes.
const maxSummaries = 1 << 20

// An Aggregate is one use of a site's own aggregate function.
type Aggregate struct {
	Function string `json:"function"`
	// File is the result of [FindAggregate].
	File      string          `json:"file"`
	Output    string          `json:"output"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
}

// A Summary is the text of an aggregate, or else why there is none.
type Summary struct{ Text, Error string }

// FindAggregate returns the file in libdir that defines a function. The name may come from a node.
// It refuses a libdir that another user can change.
func FindAggregate(cfg *config.Config, function string) (string, error) {
	name := strings.ToLower(function)
	if name == "" || len(name) > 64 || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_") != "" {
		return "", errors.New("that is not a function's name")
	}
	for _, libdir := range slices.Backward(config.LibDir.Get(cfg)) {
		if file := filepath.Join(libdir, "mcollective", "aggregate", name+".rb"); textfile.Stat(file).Exists() {
			return file, rubyclient.CheckLibdir(libdir)
		}
	}
	return "", fmt.Errorf("no libdir on this host has mcollective/aggregate/%s.rb", name)
}

// Summarize runs aggregates over an action's replies, and returns a Summary for each. A reply is an
// entry of mco's JSON output. It needs Ruby, but not the MCollective library.
func Summarize(
	ctx context.Context, cfg *config.Config, action string, aggregates []Aggregate, replies []json.RawMessage,
) ([]Summary, error) {
	type settings struct {
		Libdirs    []string          `json:"libdir"`
		PluginConf map[string]string `json:"pluginconf"`
	}
	trusted := []string{}
	for _, libdir := range slices.Backward(config.LibDir.Get(cfg)) {
		if rubyclient.CheckLibdir(libdir) == nil {
			trusted = append(trusted, libdir)
		}
	}
	job, err := json.Marshal(struct {
		Settings   settings          `json:"settings"`
		Action     string            `json:"action"`
		Aggregates []Aggregate       `json:"aggregates"`
		Replies    []json.RawMessage `json:"replies"`
	}{settings{trusted, PluginSettings(cfg)}, action, aggregates, replies})
	if err != nil {
		return nil, err
	}
	library, err := rubyclient.Unpack()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(library)
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	result, err := runner.Run(ctx, runner.Command{
		Path: Interpreter(cfg), Args: []string{"-Eutf-8", "-I", library, "-"}, Env: rubyEnvironment(),
		Limit: maxSummaries, Stdin: strings.NewReader(aggregateScript + "__END__\n" + string(job)),
	})
	var summaries []Summary
	switch {
	case err != nil:
		return nil, fmt.Errorf("it needs Ruby: %w", err)
	case result.ExitCode != 0:
		return nil, fmt.Errorf("ruby: %w", result.Err())
	case result.StdoutSize > maxSummaries:
		return nil, fmt.Errorf("the summaries are larger than the limit of %d MiB", maxSummaries>>20)
	case json.Unmarshal(result.Stdout, &summaries) != nil || len(summaries) != len(aggregates):
		return nil, errors.New("ruby ended without an answer")
	}
	return summaries, nil
}
