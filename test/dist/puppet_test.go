//go:build dist

package dist

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"example.org/muster/internal/base/version"
	"example.org/muster/internal/testkit/fleettest"
)

// test/puppet applies the module's source, so the archive must hold exactly that, and the licence.
func TestThePuppetModulesArchiveIsItsSource(t *testing.T) {
	dir, name := t.TempDir(), "muster-muster-"+version.Release
	run(t, dir, "tar", "xf", built(t, name+".tar.gz")).Expect(0)
	run(t, dir, "diff", "-r", "--exclude=LICENSE", filepath.Join(fleettest.Root(t), "packaging/puppet"), name).Expect(0)
	run(t, dir, "cmp", filepath.Join(fleettest.Root(t), "LICENSE"), filepath.Join(name, "LICENSE")).Expect(0)

	var metadata struct {
		Name, Version string
		Dependencies  []json.RawMessage
	}
	if err := json.Unmarshal([]byte(read(filepath.Join(dir, name, "metadata.json"))), &metadata); err != nil {
		t.Fatal(err)
	}
	if metadata.Name+"-"+metadata.Version != name || len(metadata.Dependencies) > 0 {
		t.Errorf("metadata.json has %+v, and should describe %s with no dependencies", metadata, name)
	}
}
