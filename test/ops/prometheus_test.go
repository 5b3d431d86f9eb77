//go:build unix && integration

package ops

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
)

func TestPrometheusAcceptsTheMetricsAndTheRules(t *testing.T) {
	f, root := monitored(t, "1"), fleettest.Root(t)
	f.MCO("token", "create").Expect(0) // The histogram of store writes appears with the first write.
	all := ""
	for _, daemon := range []*fleettest.Process{f.Broker, f.Nodes[node1]} {
		_, page := get(monitorOf(daemon) + "/metrics")
		check := exec.Command("promtool", "check", "metrics")
		check.Stdin = strings.NewReader(page)
		fleettest.Start(t, check).Wait().Expect(0)
		all += page
	}
	rules := filepath.Join(root, "examples", "prometheus", "alerts.yaml")
	fleettest.Start(t, exec.Command("promtool", "test", "rules", "testdata/alerts_test.yaml")).
		Wait().
		Expect(0, "SUCCESS")

	manual := string(must(os.ReadFile(filepath.Join(root, "docs", "monitoring.md"))))
	name := regexp.MustCompile(`\b(muster|process)_[a-z_]+`)
	for _, used := range name.FindAllString(string(must(os.ReadFile(rules)))+manual, -1) {
		if !regexp.MustCompile(`(?m)^(# TYPE )?` + used + `[ {]`).MatchString(all) {
			t.Errorf("no daemon has the metric %s", used)
		}
	}
	for _, declaration := range regexp.MustCompile(`# TYPE ((?:muster|process)_\w+)`).FindAllStringSubmatch(all, -1) {
		served := declaration[1]
		if !strings.Contains(manual, "`"+served+"`") {
			t.Errorf("docs/monitoring.md lacks %s", served)
		}
	}
}
