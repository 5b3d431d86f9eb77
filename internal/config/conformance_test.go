package config_test

import (
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/internal/config"
	"example.org/muster/internal/testkit/conformance"
)

func TestThePuppetModulesFiles(t *testing.T) {
	dir := conformance.Dir(t)
	paths, err := filepath.Glob(filepath.Join(dir, "configs", "*", "*.cfg"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no configuration files in %s: %v", dir, err)
	}
	for _, path := range paths {
		role := map[string]config.Role{"client.cfg": config.Client, "server.cfg": config.Node}[filepath.Base(path)]
		c, err := config.Load(config.Options{Role: role, File: path, Getenv: func(string) string { return "" }})
		if err != nil {
			t.Fatal(err)
		}
		if config.SecurityProvider.Get(c) != filepath.Base(filepath.Dir(path)) ||
			len(config.StompOf(config.Connector.Get(c)).Pool().Members(c)) == 0 {
			t.Errorf("%s was misread", path)
		}
		for _, warning := range c.Warnings() {
			if strings.Contains(warning, "unknown key") {
				t.Error(warning)
			}
		}
	}
}
