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
				retired.WriteString(row("`"+k.Name+"`", k.Retired))
				continue
			}
			roles := "all"
			if k.Roles != 0 && k.Roles != everyRole {
				roles = k.Roles.String()
			}
			rows.WriteString(row("`"+k.Name+"`", form(k), shownDefault(k), roles, meaning(k)))
		}
		if rows.Len() > 0 {
			fmt.Fprintf(&page, "\n## %s\n\n| Key | Value | Default | Used by | Meaning |\n|---|---|---|---|---|\n%s", a.title, &rows)
		}
	}
	return page.String() + "\n## Keys without effect\n\nThese of MCollective's keys give a warning.\n\n| Key | Why |\n|---|---|\n" + retired.String()
}

func row(cells ...string) string {
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(cell, "|", `\|`)
	}
	return "| " + strings.Join(cells, " | ") + " |\n"
}

func form(k Key) string {
	switch {
	case k.Kind == Choice:
		return "`" + strings.Join(k.Choices, "`, `") + "`"
	case k.Secret:
		return "secret"
	}
	return k.Kind.String()
}

func shownDefault(k Key) string {
	if k.Default == "" || k.Derive != nil {
		return k.Default
	}
	return "`" + strings.NewReplacer("{dir}", "CONFDIR", "{statedir}", "STATEDIR").Replace(k.Default) + "`"
}

func meaning(k Key) string {
	if k.Env != "" {
		return k.Doc + " `" + strings.ReplaceAll(k.Env, "{N}", "N") + "` overrides it."
	}
	return k.Doc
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
		if slices.Contains(names, k.Name) {
			t.Errorf("%s is declared twice", k.Name)
		}
		names = append(names, k.Name)
		if k.Doc == "" && k.Retired == "" {
			t.Errorf("%s is not described", k.Name)
		}
		if (k.Kind == Choice) != (len(k.Choices) > 0) {
			t.Errorf("%s: a choice, and only a choice, lists its values", k.Name)
		}
		for _, ending := range []string{"password", "passphrase", ".pass", "token", "secret", ".psk"} {
			if strings.HasSuffix(k.Name, ending) && k.Kind == Text && k.Retired == "" && !k.Secret {
				t.Errorf("%s is not marked secret", k.Name)
			}
		}
		for _, item := range k.Kind.split(k.Default) {
			if err := k.validate(item); err != nil && k.Derive == nil {
				t.Errorf("%s: its default %q %v", k.Name, item, err)
			}
		}
	}
}
