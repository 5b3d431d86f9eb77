package config

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.org/muster/internal/base/textfile"
)

var update = flag.Bool("update", false, "rewrite the tables of docs/configuration.md")

// The page is written by hand down to this line, and generated below it.
const generatedFrom = "<!-- The rest is generated from the declarations: go test ./internal/config -update -->\n"

func reference() string {
	var page, retired strings.Builder
	for _, a := range areas() {
		var rows strings.Builder
		for _, k := range a.keys {
			if k.Retired != "" && k.Doc == "" {
				retired.WriteString(row("`"+k.Key.Name()+"`", k.Retired))
				continue
			}
			roles := "all"
			if k.Roles != 0 && k.Roles != everyRole {
				roles = k.Roles.String()
			}
			rows.WriteString(row("`"+k.Key.Name()+"`", form(k), shownDefault(k), roles, meaning(k)))
		}
		if rows.Len() > 0 {
			fmt.Fprintf(&page, "\n## %s\n\n| Key | Value | Default | Used by | Meaning |\n|---|---|---|---|---|\n%s",
				a.title, &rows)
		}
	}
	return page.String() + "\n## Keys without effect\n\nThese of MCollective's keys give a warning.\n\n| Key " +
		"| Why |\n|---|---|\n" + retired.String()
}

func row(cells ...string) string {
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(cell, "|", `\|`)
	}
	return "| " + strings.Join(cells, " | ") + " |\n"
}

func form(k declaration) string {
	switch {
	case k.Key.kind() == kindChoice:
		return "`" + strings.Join(k.Choices, "`, `") + "`"
	case k.Secret:
		return "secret"
	}
	return map[kind]string{
		kindText: "text", kindCommand: "command", kindBool: "boolean", kindInt: "number", kindPort: "port",
		kindSize: "size", kindDuration: "duration", kindMode: "mode", kindList: "list",
		kindPath: "path", kindPaths: "paths", kindCommaPaths: "paths, by commas", kindBoolOrPath: "boolean or path",
	}[k.Key.kind()]
}

func shownDefault(k declaration) string {
	if k.Default == "" || k.Derive != nil {
		return k.Default
	}
	return "`" + strings.NewReplacer("{dir}", "CONFDIR", "{statedir}", "STATEDIR").Replace(k.Default) + "`"
}

func meaning(k declaration) string {
	text := k.Doc
	if k.Env != "" {
		text += " `" + strings.ReplaceAll(k.Env, "{N}", "N") + "` overrides it."
	}
	if k.InBundle {
		text += " ¶"
	}
	return text + map[restartRule]string{
		always: " †", refusesReload: " †", withBroker: " ‡", withLegacy: " §",
	}[k.Restart]
}

func TestReferencePageIsCurrent(t *testing.T) {
	const path = "../../docs/configuration.md"
	page, err := textfile.Read(path)
	written, generated, found := strings.Cut(string(page), generatedFrom)
	if err != nil || !found {
		t.Fatalf("%s lacks the line %q: %v", path, generatedFrom, err)
	}
	if *update {
		generated = reference()
		if err := os.WriteFile(path, []byte(written+generatedFrom+generated), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(generated, reference()); diff != "" {
		t.Errorf("run go test ./internal/config -update (-page +declarations):\n%s", diff)
	}
}

func TestDeclarations(t *testing.T) {
	var names []string
	for _, k := range declared().all {
		if slices.Contains(names, k.Key.Name()) {
			t.Errorf("%s is declared twice", k.Key.Name())
		}
		names = append(names, k.Key.Name())
		if k.Doc == "" && k.Retired == "" {
			t.Errorf("%s is not described", k.Key.Name())
		}
		if (k.Key.kind() == kindChoice) != (len(k.Choices) > 0) {
			t.Errorf("%s: a choice, and only a choice, lists its values", k.Key.Name())
		}
		for _, ending := range []string{"password", "passphrase", ".pass", "token", "secret", ".psk"} {
			if strings.HasSuffix(k.Key.Name(), ending) && k.Key.kind() == kindText && k.Retired == "" && !k.Secret {
				t.Errorf("%s is not marked secret", k.Key.Name())
			}
		}
		for _, item := range k.Key.kind().split(k.Default) {
			if err := k.validate(item); err != nil && k.Derive == nil {
				t.Errorf("%s: its default %q %v", k.Key.Name(), item, err)
			}
		}
	}
}
