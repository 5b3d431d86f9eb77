package layers

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/data/datatree"
)

func hasLayerExtension(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json", ".sls"}, strings.ToLower(path.Ext(name)))
}

// CheckFile parses a file of a data directory, if it is the stack or has a layer's extension.
// name is its path below that directory, with slashes. The error begins with name.
func CheckFile(name string, content []byte) error {
	if name != stackFile && !hasLayerExtension(name) {
		return nil
	}
	text, err := textfile.ReadFrom(bytes.NewReader(content))
	switch {
	case err != nil:
		return fileError(name, err)
	case name == stackFile:
		_, err = parseStack(string(text))
	default:
		err = checkLayer(name, text)
	}
	return err
}

func checkLayer(name string, text []byte) error {
	layer, err := datatree.Parse(name, text)
	if err != nil {
		return err
	}
	return layer.CheckTemplates(nil, joinKey)
}
