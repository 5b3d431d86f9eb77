package client

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/internal/agent/catalog"
	"example.org/muster/internal/bundle"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/policies"
	"example.org/muster/policies/policytest"
)

// A Bundle is the content of a valid bundle: the policies, agents, modules, data and settings that a
// push gives to nodes.
type Bundle struct {
	// Digest is the SHA-256 of the packed content, in hexadecimal. Equal files give an equal digest.
	Digest string   `json:"digest"`
	Size   int64    `json:"size"`
	Files  []string `json:"files"`
	// Warnings are those of mco policy check, each with its file and line.
	Warnings []string `json:"warnings"`
	// Tests counts the policy tests that have passed.
	Tests int `json:"tests"`

	content bundle.Content
	packed  []byte
	digest  protocol.Digest
}

// An InvalidBundleError lists what is wrong with a bundle, each with its file and line.
type InvalidBundleError = bundle.InvalidError

// bundleTests is the folder, beside a bundle's parts, whose YAML files are policy tests.
const bundleTests = "tests"

// ReadBundle reads the bundle in a folder, validates it as a node would, and runs its policy tests.
// It needs no connection, and runs no agent. The error may be an [*InvalidBundleError].
func ReadBundle(dir string) (*Bundle, error) {
	content, err := bundle.Read(dir)
	if err != nil {
		return nil, err
	}
	site := policies.Site{Actions: catalog.Actions(), Functions: catalog.Functions(), DefaultName: "default"}
	if site.Schemas, err = policytest.Schemas(); err != nil {
		return nil, err
	}
	warnings, err := content.Check(site)
	if err != nil {
		return nil, err
	}
	packed, err := content.Pack()
	if err != nil {
		return nil, err
	}
	b := newBundle(content, packed)
	b.Warnings = append(b.Warnings, warnings...)
	if b.Tests, err = runBundleTests(dir); err != nil {
		return nil, err
	}
	return b, nil
}

func newBundle(content bundle.Content, packed []byte) *Bundle {
	b := &Bundle{Size: int64(len(packed)), Warnings: []string{}, content: content, packed: packed}
	b.digest = protocol.Sum(packed)
	b.Digest = b.digest.String()
	for _, f := range content {
		b.Files = append(b.Files, f.Path)
	}
	return b
}

func unpackBundle(packed []byte) (*Bundle, error) {
	content, err := bundle.Unpack(packed)
	if err != nil {
		return nil, err
	}
	return newBundle(content, packed), nil
}

// runBundleTests returns how many tests there are, or an error unless all of them pass.
func runBundleTests(dir string) (tests int, err error) {
	entries, err := os.ReadDir(filepath.Join(dir, bundleTests))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	var problems []string
	for _, entry := range entries {
		name := entry.Name()
		if name[0] == '.' || !slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(filepath.Ext(name))) {
			continue
		}
		outcomes, err := policytest.Run(filepath.Join(dir, bundleTests, name))
		if err != nil {
			problems = append(problems, err.Error())
		}
		for _, o := range outcomes {
			tests++
			if o.Failure != "" {
				problems = append(problems, fmt.Sprintf("%s/%s:%d: %s: %s", bundleTests, name, o.Line, o.Name, o.Failure))
			}
		}
	}
	if problems != nil {
		return 0, &InvalidBundleError{Problems: problems}
	}
	return tests, nil
}
