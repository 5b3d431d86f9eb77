package firewall

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/base/textfile"
)

const storeVersion = 1

// stored is the form of the rules file. The file exists whenever the kernel
// may hold a table of this node's, even with no rules in it.
type stored struct {
	Version int `json:"version"`
	// Table is the table that the rules were last written to.
	Table string `json:"table"`
	Rules []rule `json:"rules"`
}

// load reads the rules file. With no file, the table is "" and there are no rules.
func load(path string) (table string, rules ruleset, err error) {
	text, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", ruleset{}, nil
	}
	if err != nil {
		return "", nil, err
	}
	var file stored
	switch err := json.Unmarshal(text, &file); {
	case file.Version > storeVersion:
		return "", nil, fmt.Errorf("%s has format %d and this release reads %d: upgrade mcod", path, file.Version,
			storeVersion)
	case err != nil:
		return "", nil, fmt.Errorf("%s: %w", path, err)
	case file.Version != storeVersion || !strings.HasPrefix(file.Table, tablePrefix):
		return "", nil, fmt.Errorf("%s is not a file of firewall rules", path)
	}
	rules = make(ruleset, len(file.Rules))
	for i, r := range file.Rules {
		if err := r.validate(); err != nil {
			return "", nil, fmt.Errorf("%s: rule %d: %w", path, i+1, err)
		}
		rules[r.match] = r
	}
	return file.Table, rules, nil
}

func save(path, table string, rules ruleset) error {
	text, err := json.MarshalIndent(stored{Version: storeVersion, Table: table, Rules: rules.sorted()}, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(path, append(text, '\n'), 0o600)
}

// removeFileIfEmpty removes the rules file if there are no rules, so that later starts
// of the daemon do not touch the kernel. Call it only after the kernel's table is gone.
func removeFileIfEmpty(path string, rules ruleset) error {
	if len(rules) > 0 {
		return nil
	}
	return os.Remove(path)
}
