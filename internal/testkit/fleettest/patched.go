package fleettest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A Patch replaces text that occurs exactly once in a source file.
type Patch struct {
	// File is relative to the repository's root, with forward slashes.
	File     string
	Old, New string
}

// BuildPatched builds the named programs ("mco", "mcod") with patches, at most one
// for each file, and returns their directory. The files on disk do not change.
func BuildPatched(t testing.TB, patches []Patch, programs ...string) string {
	t.Helper()
	root, dir := Root(t), t.TempDir()
	replace := map[string]string{}
	for i, patch := range patches {
		original := filepath.Join(root, filepath.FromSlash(patch.File))
		if replace[original] != "" {
			t.Fatalf("%s has more than one patch", original)
		}
		source := Read(t, original)
		if strings.Count(source, patch.Old) != 1 {
			t.Fatalf("%s must have the text %q exactly once", original, patch.Old)
		}
		replace[original] = filepath.Join(dir, fmt.Sprint("patched", i, ".go"))
		Check(t, os.WriteFile(replace[original], []byte(strings.Replace(source, patch.Old, patch.New, 1)), 0o600))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	Check(t, err)
	overlayFile := filepath.Join(dir, "overlay.json")
	Check(t, os.WriteFile(overlayFile, overlay, 0o600))

	build := exec.Command("go", "build", "-overlay", overlayFile, "-o", dir)
	for _, program := range programs {
		build.Args = append(build.Args, "./cmd/"+program)
	}
	build.Dir = root
	// A build with a cold cache can take longer than a Process is waited for.
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building the patched programs: %v\n%s", err, output)
	}
	return dir
}

// BuildNextRelease builds an mco and an mcod that stand for a later release. Their
// protocol has two more fields in a call, and the function returns their directory.
//
//   - The action get_fact sets a field that needs the feature "example".
//   - The action inventory sets the field "undeclared", which has no feature. It
//     shows what a node does when such a call reaches it all the same.
func BuildNextRelease(t testing.TB) string {
	t.Helper()
	const dir = "internal/wire/protocol/"
	return BuildPatched(t, []Patch{
		{
			File: dir + "features.go",
			Old:  "// One line for each feature.",
			New:  `{"example", func(c *Call) bool { return c.Action == "get_fact" }},`,
		},
		{
			File: dir + "call.go",
			Old:  "type Call struct {",
			New:  "type Call struct {\nExample bool `json:\"example,omitempty\"`\nUndeclared bool `json:\"undeclared,omitempty\"`",
		},
		{
			File: dir + "json.go",
			Old:  "var buf bytes.Buffer",
			New: `if c, ok := any(&v).(*Call); ok && c.Mode != ModeMatch {
				c.Example, c.Undeclared = c.Action == "get_fact", c.Action == "inventory"
			}
			var buf bytes.Buffer`,
		},
	}, "mco", "mcod")
}
