package agentdoc

import (
	"encoding/json"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.org/muster/agents"
	"example.org/muster/agents/filemgr"
	"example.org/muster/agents/firewall"
	"example.org/muster/agents/nettest"
	"example.org/muster/agents/nrpe"
	packages "example.org/muster/agents/package"
	"example.org/muster/agents/process"
	"example.org/muster/agents/puppet"
	"example.org/muster/agents/service"
	"example.org/muster/agents/shell"
	"example.org/muster/agents/system"
	"example.org/muster/agents/task"
	"example.org/muster/internal/agent/builtin/auditagent"
	"example.org/muster/internal/agent/builtin/dataagent"
	"example.org/muster/internal/agent/builtin/rpcutil"
	"example.org/muster/internal/agent/catalog"
	"example.org/muster/internal/bundle"
	"example.org/muster/internal/testkit/agenttest"
)

var update = flag.Bool("update", false, "rewrite the reference page")

func standard(t *testing.T) []agents.Schema {
	data, err := dataagent.Factory(nil).New(t.Context(), agents.Host{})
	if err != nil {
		t.Fatal(err)
	}
	agenttest.CheckCatalog(t, data.(agents.DataSource).DataFunctions())
	return []agents.Schema{
		auditagent.Schema(),
		bundle.Schema(),
		data.Schema(), filemgr.Schema(), firewall.Schema(), firewall.IPTablesSchema(), nettest.Schema(), nrpe.Schema(),
		packages.Schema(), process.Schema(), puppet.Schema(), rpcutil.Schema(), service.Schema(), shell.Schema(),
		system.Schema(), task.Schema(),
	}
}

func TestPageIsCurrent(t *testing.T) {
	checkGenerated(t, "../../../docs/agent-reference.md", Page(standard(t)))
}

func TestCatalogHasEveryInput(t *testing.T) {
	var lines []string
	for _, s := range standard(t) {
		var actions []string
		for _, a := range s.Actions {
			inputs := map[string]agents.Input{}
			for name, in := range a.Input {
				in.Prompt, in.Description = "", ""
				inputs[name] = in
			}
			a.Description, a.Input, a.Output, a.Aggregate = "", inputs, nil, nil
			encoded, err := json.Marshal(a)
			if err != nil {
				t.Fatal(err)
			}
			actions = append(actions, "  "+string(encoded))
		}
		slices.Sort(actions)
		lines = append(lines, `"`+s.Metadata.Name+`": {"metadata": {"name": "`+s.Metadata.Name+`"}, "actions": [`+"\n"+
			strings.Join(actions, ",\n")+"\n]}")
	}
	blanks := strings.NewReplacer(`"prompt":"",`, "", `"description":"",`, "", `,"output":null`, "")
	checkGenerated(t, "../../agent/catalog/schemas.json", "{\n"+blanks.Replace(strings.Join(lines, ",\n"))+"\n}\n")
}

func checkGenerated(t *testing.T, path, want string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(got), want); diff != "" {
		t.Errorf("run go test ./internal/testkit/agentdoc -update (-page +schemas):\n%s", diff)
	}
}

func TestChangingActionsTakeNoopAndReportChanged(t *testing.T) {
	for _, s := range standard(t) {
		for _, a := range s.Actions {
			_, noop := a.Input["noop"]
			if _, changed := a.Output["changed"]; !a.ReadOnly && (!noop || !changed) {
				t.Errorf("%s %s: noop %v, changed %v", s.Metadata.Name, a.Name, noop, changed)
			}
		}
	}
}

func TestCatalogListsEveryAction(t *testing.T) {
	want := map[string][]string{}
	for _, s := range standard(t) {
		for _, a := range s.Actions {
			want[s.Metadata.Name] = append(want[s.Metadata.Name], a.Name)
		}
		slices.Sort(want[s.Metadata.Name])
	}
	if diff := cmp.Diff(catalog.Actions(), want); diff != "" {
		t.Errorf("correct internal/agent/catalog (-catalog +schemas):\n%s", diff)
	}
}
