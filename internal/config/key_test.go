package config

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
)

func TestEveryConstantIsDeclared(t *testing.T) {
	paths, _ := filepath.Glob("keys_*.go")
	checked := 0
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		ast.Inspect(file, func(node ast.Node) bool {
			constant, ok := node.(*ast.ValueSpec)
			if !ok || constant.Type == nil || constant.Type.(*ast.Ident).Name == "SSHKey" {
				return true
			}
			name, _ := strconv.Unquote(constant.Values[0].(*ast.BasicLit).Value)
			if declared().exact[name] == nil {
				t.Errorf("%s: %s has no declaration", path, constant.Names[0])
			}
			checked++
			return true
		})
	}
	if checked == 0 {
		t.Error("found no keys")
	}
}

func TestReadingAnUndeclaredKeyPanics(t *testing.T) {
	c := configOf(t, Node, nil)
	for _, key := range []Key{Bool("no_such_key"), Bool("ttl")} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("%s gave a value", key.Name())
				}
			}()
			c.Text(key)
		}()
	}
}

func TestChangesThatNeedARestart(t *testing.T) {
	changes := map[string]string{
		"loglevel":                "debug",
		"plugin.nats.pool.1.host": "b",
		"plugin.x509.callers":     "ops",
		"plugin.psk":              "a new key",
		"broker.port":             "1",
	}
	for name, test := range map[string]struct {
		initial map[string]string
		want    []string
	}{
		"a node": {nil, []string{"plugin.nats.pool.1.host"}},
		"with broker": {
			map[string]string{"broker.embedded": "true"},
			[]string{"broker.embedded", "broker.port", "plugin.nats.pool.1.host", "plugin.x509.callers"},
		},
		"with legacy": {
			map[string]string{"legacy.connector": "redis"},
			[]string{"legacy.connector", "plugin.nats.pool.1.host", "plugin.psk"},
		},
	} {
		initial, next := configOf(t, Node, test.initial), configOf(t, Node, changes)
		if got := initial.AwaitingRestart(next); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
		if err := initial.CheckReload(next); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	if configOf(t, Node, nil).CheckReload(configOf(t, Node, map[string]string{"collectives": "other"})) == nil {
		t.Error("a node took on other collectives")
	}
}

func configOf(t *testing.T, role Role, settings map[string]string) *Config {
	t.Helper()
	c, err := Of(role, "/etc/muster", settings)
	if err != nil {
		t.Fatal(err)
	}
	return c
}
