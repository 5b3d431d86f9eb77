package ruby

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.org/muster/agents"
	"example.org/muster/internal/config"
)

func TestAgentsDoNotSeeTheFleetsKeys(t *testing.T) {
	cfg, err := config.Of(config.Node, t.TempDir(), map[string]string{
		"plugin.psk": "k", "plugin.activemq.pool.1.host": "127.0.0.1", "plugin.activemq.pool.1.password": "k",
		"plugin.redis.password": "k", "plugin.deploy.zone": "eu", "plugin.other.dir": "/srv",
	})
	if err != nil {
		t.Fatal(err)
	}
	got := slices.Sorted(maps.Keys(NewJob(cfg, "deploy", "deploy.ddl").PluginConf))
	if want := []string{"deploy.activate_agent", "deploy.zone", "other.dir"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWhatOnlyRubyCanCheckIsLeftToIt(t *testing.T) {
	schema := agents.Schema{Actions: []agents.Action{{Input: map[string]agents.Input{
		"class":     {Type: "Hash"},
		"any":       {Type: "any", Optional: true, Default: json.RawMessage("1")},
		"plugin":    {Type: "string", Validation: "service_name"},
		"lookahead": {Type: "string", Validation: "^(?!root)"},
		"pattern":   {Type: "string", Validation: "^a+$"},
		"built in":  {Type: "string", Validation: "shellsafe"},
	}}}}
	Adopt("deploy", &schema)
	if diff := cmp.Diff(map[string]agents.Input{
		"class":     {Type: agents.Hash},
		"any":       {Optional: true},
		"plugin":    {Type: agents.String},
		"lookahead": {Type: agents.String},
		"pattern":   {Type: agents.String, Validation: "^a+$"},
		"built in":  {Type: agents.String, Validation: "shellsafe"},
	}, schema.Actions[0].Input); diff != "" {
		t.Error(diff)
	}
}
