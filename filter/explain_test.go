package filter_test

import (
	"fmt"
	"strings"
	"testing"

	"example.org/muster/facts"
	"example.org/muster/filter"
)

func twoNodes(t *testing.T) []*filter.Node {
	set, err := facts.Parse([]byte("{role: db, token: s3cr3t-value, cores: 128}"))
	if err != nil {
		t.Fatal(err)
	}
	return []*filter.Node{sampleNode(t), {Identity: "db1.lab", Facts: set}}
}

func TestExplainNamesTheTermAndANearMiss(t *testing.T) {
	nodes := twoNodes(t)
	for args, want := range map[string]string{
		"-F|rol=web":              `-F rol=web selects none of 2 nodes: no node has the fact "rol"; did you mean "role"?`,
		"-F|role=wbe":             `-F role=wbe selects none of 2 nodes: no node's role is "wbe"; did you mean "web"?`,
		"-F|role=WEB":             `did you mean "web"?`,
		"-F|role=w*":              `did you mean the pattern '/^w/'?`,
		"-F|os.relaese.major=12":  `did you mean "os.release.major"?`,
		"-F|nonsense=1":           `no node has the fact "nonsense"`,
		"-F|token=s3cr3t":         `-F token=s3cr3t selects none of 2 nodes`,
		"-F|role=lb":              `-F role=lb selects none of 2 nodes`,
		"-F|cores=127":            `-F cores=127 selects none of 2 nodes`,
		"-C|web":                  `did you mean "role::web"?`,
		"-A|rpcutl":               `did you mean "rpcutil"?`,
		"-I|web*":                 `did you mean the pattern '/^web/'?`,
		"-I|*.lab":                `did you mean the pattern '/^.*\.lab$/'?`,
		"-I|web1.lab,db1.lab":     `did you mean -I web1.lab -I db1.lab?`,
		"-I|WEB1.lab":             `did you mean "web1.lab"?`,
		"-I|db1":                  `did you mean "db1.lab"?`,
		"-W|role=web apahce":      `-W apahce selects none of 2 nodes: no node has the class "apahce"; did you mean "apache"?`,
		"-S|f().x=1 and load>9":   `-S load>9 selects none of 2 nodes`,
		"-S|load>9 or role=wbe":   `-S load>9 or role=wbe selects none of 2 nodes: no node's role is "wbe"; did you mean "web"?`,
		"-F|role=db|-C|apache":    `-C apache selects none of the 1 node left by the other terms`,
		"-I|db1.lab|-F|role=web":  `-F role=web selects none of the 1 node left by the other terms`,
		"-I|/x/|-I|y|-F|role=web": `-I /x/ -I y selects none of 2 nodes`,
	} {
		got := mustParse(t, strings.Split(args, "|")...).Explain(t.Context(), nodes)
		if !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %s\nwant %s", args, got, want)
		}
	}
}

func TestTyposUnderNegation(t *testing.T) {
	nodes := twoNodes(t)
	for text, want := range map[string]string{
		"not rol=web":          `no node has the fact "rol"; did you mean "role"?`,
		"role!=wbe":            `no node's role is "wbe"; did you mean "web"?`,
		"not apahce":           `no node has the class "apahce"; did you mean "apache"?`,
		"not role=web":         "",
		"not maintenance=true": "",
		"rol=web or apache":    "",
	} {
		if got := strings.Join(mustParse(t, "-S", text).Typos(t.Context(), nodes), "\n"); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestNeedsVersionOrder(t *testing.T) {
	for text, want := range map[string]bool{
		"release>5.4": true, "package('p').status<3": true,
		"release>4.0": false, "kernel>5.4": false, "offset<-4": false, "package('p').status=absent": false,
	} {
		if got := mustParse(t, "-S", text).NeedsVersionOrder(sampleNode(t)); got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

func BenchmarkExplain10000Nodes(b *testing.B) {
	nodes := make([]*filter.Node, 10_000)
	for i := range nodes {
		nodes[i] = sampleNode(b)
		nodes[i].Identity = fmt.Sprintf("web%05d.example.com", i)
	}
	for _, item := range []string{"-F rol=web", "-F role=wbe", "-I wbe09999.example.com"} {
		f := mustParse(b, item[:2], item[3:])
		b.Run(item, func(b *testing.B) {
			for b.Loop() {
				f.Explain(b.Context(), nodes)
			}
		})
	}
}
