package puppet

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"example.org/muster/internal/base/textfile"
)

// listedResource matches an entry of resources.txt. A title can have several lines.
var listedResource = regexp.MustCompile(`(?ms)^([a-z][\w:]*)\[(.*?)\]$`)

// listedResources returns the managed resources of the last catalog, by their titles.
// Puppet writes them in lower case.
func (l *layout) listedResources() ([]reference, error) {
	text, err := textfile.Read(l.resources)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var refs []reference
	for _, match := range listedResource.FindAllStringSubmatch(string(text), -1) {
		refs = append(refs, newReference(match[1], match[2]))
	}
	return refs, err
}

// manages reports whether the last catalog manages a resource with that title or name, in
// any letter case.
func (l *layout) manages(ref reference) (bool, error) {
	listed, err := l.listedResources()
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(listed, ref.equalFold) {
		return true, nil
	}
	if !slices.ContainsFunc(listed, func(other reference) bool { return other.kind == ref.kind }) {
		return false, nil
	}
	// Only the cached catalog shows that File[motd] has the path /etc/motd.
	resources, err := l.cachedCatalog()
	return slices.ContainsFunc(resources, func(r catalogResource) bool {
		return ref.equalFold(newReference(r.Type, r.name())) &&
			slices.ContainsFunc(listed, newReference(r.Type, r.Title).equalFold)
	}), err
}

// A catalogResource is a resource of the cached catalog. A parameter need not be text, as when
// it is deferred.
type catalogResource struct {
	Type, Title string
	Parameters  struct{ Name, Path, Command json.RawMessage }
}

// name returns the name of the thing that the resource acts on.
func (r catalogResource) name() string {
	value := r.Parameters.Name
	switch namevar(strings.ToLower(r.Type)) {
	case "path":
		value = r.Parameters.Path
	case "command":
		value = r.Parameters.Command
	}
	var name string
	_ = json.Unmarshal(value, &name) // Without a name in text, the title is all that is known.
	return cmp.Or(name, r.Title)
}

// cachedCatalog returns the resources of the catalog that Puppet cached last, if there is one.
// The directory has a catalog for each name that the host has had.
func (l *layout) cachedCatalog() ([]catalogResource, error) {
	entries, err := os.ReadDir(l.catalogs)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".json" {
			paths = append(paths, filepath.Join(l.catalogs, entry.Name()))
		}
	}
	path, _, err := newestFile(paths)
	if path == "" {
		return nil, err
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var catalog struct{ Resources []catalogResource }
	if err := json.Unmarshal(content, &catalog); err != nil {
		// The decoder's message could quote the catalog, which holds secrets.
		return nil, fmt.Errorf("the cached catalog %s is damaged; a Puppet run will replace it", path)
	}
	return catalog.Resources, nil
}
