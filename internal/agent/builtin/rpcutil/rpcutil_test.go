package rpcutil

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.org/muster/agents"
	"example.org/muster/facts"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/factsource"
	"example.org/muster/internal/testkit/agenttest"
)

func newAgent(t *testing.T) agents.Agent {
	t.Helper()
	cfg, err := config.Of(config.Node, t.TempDir(), map[string]string{
		"identity": "n1", "collectives": "all,eu",
		"plugin.nats.pool.1.host": "broker", "plugin.nats.pool.1.password": "hunter2", "plugin.site.token": "hunter2",
	})
	if err != nil {
		t.Fatal(err)
	}
	set, err := facts.Parse([]byte("load: 0.50\nos: {family: Debian}"))
	if err != nil {
		t.Fatal(err)
	}
	var agent agents.Agent
	agent = New(Daemon{
		Config: cfg, Started: time.Unix(100, 0),
		Snapshot:      func() *factsource.Snapshot { return &factsource.Snapshot{Facts: set} },
		Schemas:       func() []agents.Schema { return []agents.Schema{Schema()} },
		Inactive:      func() map[string]string { return map[string]string{"puppet": "not installed"} },
		DataFunctions: func() []string { return []string{"fstat", "fact"} },
		Counters:      func() Counters { return Counters{Total: 7} },
		Data: func(ctx context.Context, _ *agents.Request, source, query string) (json.RawMessage, error) {
			functions := agent.(agents.DataSource).DataFunctions()
			return functions[slices.IndexFunc(functions, func(f agents.DataFunction) bool {
				return f.Name == source
			})].Lookup(ctx, query)
		},
	})
	return agent
}

func call(t *testing.T, agent agents.Agent, line string) (json.RawMessage, error) {
	t.Helper()
	words, given := strings.Split(line, "|"), agents.Inputs{}
	for _, word := range words[1:] {
		name, value, _ := strings.Cut(word, "=")
		given[name] = agents.Text(value)
	}
	action, err := agent.Schema().Action(words[0])
	if err == nil {
		given, err = action.Check(given)
	}
	if err != nil {
		t.Fatal(err)
	}
	out, err := agent.Run(t.Context(), &agents.Request{Action: action.Name, Inputs: given})
	var fields map[string]json.RawMessage
	if err == nil && action.Name != "get_data" && (json.Unmarshal(out, &fields) != nil ||
		!slices.Equal(slices.Sorted(maps.Keys(fields)), slices.Sorted(maps.Keys(action.Output)))) {
		t.Errorf("%s: %s is not what the schema declares", line, out)
	}
	return out, err
}

func TestActions(t *testing.T) {
	agent, dir := newAgent(t), t.TempDir()
	for line, want := range map[string]string{
		"ping":                                `{"pong":` + strconv.FormatInt(time.Now().Unix(), 10)[:4],
		"inventory":                           `"facts":{"load":0.50,"os":{"family":"Debian"}},"classes":[]`,
		"agent_inventory":                     `"inactive_agents":{"puppet":"not installed"}`,
		"collective_info":                     `{"main_collective":"all","collectives":["all","eu"]}`,
		"daemon_stats":                        `"total":7`,
		"get_fact|fact=os.family":             `{"fact":"os.family","value":"Debian"}`,
		"get_fact|fact=absent":                `{"fact":"absent","value":null}`,
		"get_facts|facts=load, absent":        `{"values":{"absent":null,"load":0.50}}`,
		"get_config_item|item=identity":       `{"item":"identity","value":"n1"}`,
		"get_data|source=fact|query=os":       `{"exists":true,"value":"{\"family\":\"Debian\"}","value_encoding":"application/json"}`,
		"get_data|source=collective|query=eu": `{"member":true}`,
		"get_data|source=agent|query=rpcutil": `"timeout":10`,
		"get_data|source=fstat|query=" + dir:  `"type":"directory"`,
	} {
		if out, err := call(t, agent, line); err != nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: got %s, %v; want %s", line, out, err, want)
		}
	}
	if _, err := call(t, agent, "get_data|source=fstat|query=relative"); err == nil {
		t.Error("fstat took a relative path")
	}
}

func TestGetConfigItemGivesNoSecret(t *testing.T) {
	agent := newAgent(t)
	for _, item := range []string{
		"pluginconf", "plugin.psk", "plugin.nats.pool.1.password", "plugin.site.token", "facts.command",
	} {
		if out, err := call(t, agent, "get_config_item|item="+item); err == nil ||
			strings.Contains(string(out)+err.Error(), "hunter2") {
			t.Errorf("%s: got %s, %v", item, out, err)
		}
	}
}

func TestCatalogListsTheFields(t *testing.T) { agenttest.CheckCatalog(t, Daemon{}.dataFunctions()) }
