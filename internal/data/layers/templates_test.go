package layers

import (
	"strings"
	"testing"
)

func TestJinjaIsRefusedWhereAnAnswerDependsOnIt(t *testing.T) {
	n := newNode(t, "data.value.hidden = set\n", "kernel: Linux", map[string]string{
		"common.yaml": `ntp:
  port: 123
  servers: [a, "ntp.{{ grains.domain }}"]
motd: |
  {% if x %}hello{% endif %}
hosts:
  web_{{ id }}: 1
  db: 2
packages: [vim]
replaced: "{{ x }}"
hidden: "{{ x }}"
alert: &alert !!str "{{ $labels.job }} is down"
again: *alert
`,
		"common/Linux.yaml": `packages: [{__: remove}, "{{ editor }}"]
replaced: plain
`,
	})
	n.fails("ntp.servers.1", "common.yaml:3: ntp.servers.1 has a Jinja template")
	n.fails("ntp", "common.yaml:3: ntp.servers.1 has")
	n.fails("motd", "common.yaml:4: motd has")
	n.fails("motd.below", "common.yaml:4: motd has")
	n.fails("hosts.web_1", "common.yaml:7: hosts has")
	n.fails("packages", "common/Linux.yaml:1: packages has")

	n.gives("ntp.port", "123")
	n.gives("hosts.db", "2")
	n.gives("absent", "")
	n.gives("replaced", `"plain"`)
	n.gives("hidden", `"set"`)
	n.gives("alert", `"{{ $labels.job }} is down"`)
	n.gives("again", `"{{ $labels.job }} is down"`)

	n.write("common.yaml", `braces: '{"a":{"b":"${#c} %{d}"}}'`+"\npackages: []")
	n.gives("braces", `"{\"a\":{\"b\":\"${#c} %{d}\"}}"`)
}

func TestCheckFileRefusesJinjaWithoutShowingIt(t *testing.T) {
	err := CheckFile("a.sls", []byte("db:\n  password: x{{ hunter2 }}\n"))
	if err == nil || !strings.HasPrefix(err.Error(), "a.sls:2: db.password has") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
