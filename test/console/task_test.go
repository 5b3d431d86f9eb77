//go:build unix

package console

import (
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

func TestRunHasAFormForEachTask(t *testing.T) {
	t.Parallel()
	f := &runFleet{t: t, books: t.TempDir(), Fleet: fleettest.New(t, "--nodes", "1", "--agents", "shell,task")}
	tasks, out := f.NodeFile(f.Names[0], "modules", "app", "tasks"), filepath.Join(t.TempDir(), "out")
	f.write(filepath.Join(tasks, "deploy.sh"), `echo "$PT_stage $PT_port $PT_token" >`+out)
	f.write(filepath.Join(tasks, "deploy.json"), `{"parameters": {"stage": {"type": "Enum[test, live]"},
		"port": {"type": "Integer[1, 65535]"}, "token": {"type": "String", "sensitive": true}}}`)
	f.write(filepath.Join(tasks, "inner.json"), `{"private": true, "implementations": [{"name": "deploy.sh"}]}`)
	f.start(f.Names...)
	if choices := f.ui.Get("/run"); !strings.Contains(choices, "app::deploy") || strings.Contains(choices, "inner") {
		t.Errorf("the list must have only the task that is not private:\n%s", choices)
	}
	f.has(f.ui.Get("/run?action=task.app::deploy"), ">live</option>", `name="secret.token"`)

	form := runForm("action", "task.app::deploy", "q", "-I "+f.Names[0],
		"in.stage", "live", "in.port", "0", "in.token", "hush")
	f.has(f.ui.Post("/run/preview", form), "must be of the type Integer[1, 65535]")
	form.Set("in.port", "443")
	dialog := f.dialog("/run/review", form, "Run task.app::deploy on 1 node?")
	if strings.Contains(dialog, "hush") {
		t.Errorf("the dialog has the sensitive value:\n%s", dialog)
	}
	f.ended(f.confirm(dialog, "run-start"))
	if got := fleettest.Read(t, out); got != "live 443 hush\n" {
		t.Errorf("the task got %q", got)
	}
}
