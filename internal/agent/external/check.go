package external

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"example.org/muster/agents"
)

// Check finds what would keep the programs in a libdir from loading on any system. It runs none of
// them. It returns the schemas of the agents that pass. Each problem begins with a file's path.
func Check(libdir string) (schemas []agents.Schema, problems []error) {
	found := NewScanner([]string{libdir}, nil).find()
	for _, name := range slices.Sorted(maps.Keys(found)) {
		schema, err := checkProgram(name, found[name][0].path)
		if err == nil {
			schemas = append(schemas, schema)
		} else if !errors.Is(err, ErrNotAgent) {
			problems = append(problems, err)
		}
	}
	return schemas, problems
}

func checkProgram(name, description string) (agents.Schema, error) {
	programs := programsBeside(name, description)
	schema, err := readDescription(description)
	_, isNotJSON := errors.AsType[*json.SyntaxError](err)
	switch {
	case isNotJSON || err != nil && len(programs) > 0:
		return schema, err
	case len(programs) == 0 && !strings.EqualFold(schema.Metadata.Provider, "external"):
		return schema, ErrNotAgent
	case len(programs) == 0:
		return schema, fmt.Errorf("%s: there is no program named %s beside it", description, name)
	}
	if err := normalizeSchema(name, &schema, zerolog.Nop()); err != nil {
		return schema, fmt.Errorf("%s: %w", description, err)
	}
	for _, program := range programs {
		if err := checkModes(description, program); err != nil && !isForWindows(program) {
			return schema, err
		}
	}
	return schema, nil
}

// programsBeside returns the files that locate would find on some system.
func programsBeside(name, description string) (paths []string) {
	beside := filepath.Dir(description)
	for _, dir := range []string{beside, filepath.Join(beside, name)} {
		files, _ := os.ReadDir(dir) // The second is usually a file, or absent.
		for _, file := range files {
			stem := file.Name()
			if isForWindows(stem) {
				stem = strings.TrimSuffix(stem, filepath.Ext(stem))
			}
			system, isBuild := strings.CutPrefix(stem, name+"-")
			isBuild = isBuild && strings.Count(system, "_") == 1 && !strings.ContainsAny(system, ".-")
			if file.Type().IsRegular() && (isBuild || stem == name && dir == beside) {
				paths = append(paths, filepath.Join(dir, file.Name()))
			}
		}
	}
	return paths
}

func isForWindows(program string) bool {
	return slices.Contains(windowsExtensions(), filepath.Ext(program))
}

func windowsExtensions() []string { return []string{".exe", ".bat", ".cmd"} }
