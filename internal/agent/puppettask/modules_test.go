package puppettask_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.org/muster/internal/agent/puppettask"
)

func write(t *testing.T, files map[string]string) (dir string) {
	dir = t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestWhichFilesAreTasks(t *testing.T) {
	first := write(t, map[string]string{
		"app/tasks/init": "", "app/tasks/a.sh": "", "app/tasks/a.sh~": "", "app/tasks/a.md": "", "app/tasks/b.conf": "",
		"app/tasks/Upper.sh": "", "app/tasks/x-y.sh": "", "app/tasks/sub/c.sh": "", "app/tasks/a.sh.orig": "",
		"not-a-module/tasks/a.sh": "", "plain/manifests/init.pp": "",
	})
	second := write(t, map[string]string{"app/tasks/shadowed.sh": "", "db/tasks/dump.ps1": ""})
	modules := puppettask.Load([]string{first, filepath.Join(first, "absent"), second}, puppettask.Options{})
	var names []string
	for _, task := range modules.Tasks {
		names = append(names, task.Name)
	}
	if want := []string{"app::a", "app::init", "db::dump"}; !slices.Equal(names, want) || modules.Errors() != nil {
		t.Fatalf("got %v, %v; want %v", names, modules.Errors(), want)
	}
	if got := modules.Find("db::dump").Implementations[0].InputMethod; got != puppettask.PowerShell {
		t.Errorf("a .ps1 file has the input method %s", got)
	}
}

func load(t *testing.T, metadata string) *puppettask.Task {
	dir := write(t, map[string]string{
		"app/tasks/a.json": metadata, "app/tasks/a.sh": "", "app/files/dir/f": "", "app/manifests/init.pp": "",
		"app/types/net/port.pp": "# A port.\r\ntype App::Net::Port = Integer[1, 65535]\r\n",
		"app/types/ports.pp":    "type App::Ports = Array[\n  App::Net::Port,\n]\n",
		"app/types/loop.pp":     "type App::Loop = Array[App::Loop]",
	})
	return puppettask.Load([]string{dir}, puppettask.Options{}).Find("app::a")
}

func TestABrokenTaskNamesItsFileAndTakesNoCall(t *testing.T) {
	for metadata, want := range map[string]string{
		``:                            "a.json:1: it is not valid JSON",
		"{\n\"private\": true,\n}":    "a.json:3: it is not valid JSON",
		`[]`:                          "it must be an object",
		`{"supports_noop": "true"}`:   "supports_noop must be true or false",
		`{"parameter": {}}`:           `did you mean "parameters"`,
		`{"input_method": "argv"}`:    "input_method must be",
		`{"parameters": {"Big": {}}}`: `"Big": a name has only`,
		`{"parameters": {"p": {"sensitve": true}}}`:                  `did you mean "sensitive"`,
		`{"parameters": {"p": {"type": "Strng"}}}`:                   "there is no type Strng",
		`{"parameters": {"p": {"type": "Stdlib::Port"}}}`:            "needs the module stdlib",
		`{"parameters": {"p": {"type": "App::Loop"}}}`:               "refers to itself",
		`{"parameters": {"p": {"type": "Integer", "default": "1"}}}`: "its default is not of the type Integer",
		`{"implementations": [{"name": "gone.sh"}]}`:                 "does not exist",
		`{"implementations": [{"name": "../files/dir/f"}]}`:          "in the same folder",
		`{"files": ["app/files/../../../x"]}`:                        "within a module",
		`{"files": ["/etc/hostname"]}`:                               "within a module",
		`{"files": ["app/manifests/init.pp"]}`:                       "files, lib, scripts or tasks",
		`{"files": ["app/files/dir"]}`:                               "must end with /",
		`{"files": ["helper/files/x.rb"]}`:                           "needs the module helper",
	} {
		_, err := load(t, metadata).Action().Check(nil)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "a.json") {
			t.Errorf("%s: got %v, want %q", metadata, err, want)
		}
	}
}

func TestParametersBecomeInputs(t *testing.T) {
	task := load(t, "\ufeff{\r\n"+`"identifiers": {}, "parameters": {
		"ports": {"type": "App::Ports", "default": [80]},
		"token": {"type": "Sensitive[String]", "default": "hush"},
		"timeout": {"type": "String"}, "_task": {"type": "String"}}}`)
	if task.Err != nil {
		t.Fatal(task.Err)
	}
	inputs := task.Action().Input
	if in := inputs["ports"]; in.PuppetType != "Array[Integer[1, 65535]]" || string(in.Default) != "[80]" {
		t.Errorf("ports: %+v", in)
	}
	if in := inputs["token"]; !in.Sensitive || !in.Optional || in.Default != nil {
		t.Errorf("token: %+v", in)
	}
	if inputs["PT_timeout"].PuppetType != "String" || inputs["timeout"].PuppetType != "" || len(inputs) != 4 {
		t.Errorf("inputs: %+v", inputs)
	}
}
