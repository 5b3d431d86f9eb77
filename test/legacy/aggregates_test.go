//go:build legacy

package legacy

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/internal/base/rubyformat"
	"example.org/muster/internal/testkit/fleettest"
)

// mcollectiveSummary returns what MCollective's own library makes of one reply from the agent stock.
func mcollectiveSummary(t *testing.T, action, seconds string) string {
	got := run(rubyEnv(t), "ruby", "-I", testdata(t, "site"), "-rmcollective", "-e", `
		MCollective::Config.instance.set_config_defaults("")
		aggregate = MCollective::Aggregate.new(MCollective::DDL.new("stock").action_interface(ARGV[0]))
		aggregate.call_functions(:data => {:secs => JSON.parse(ARGV[1])})
		print aggregate.summarize.first`, action, seconds)
	if got.status != 0 || got.stdout == "" {
		t.Fatal(got)
	}
	return "Summary of Seconds: " + got.stdout
}

// A node on NATS only names the aggregates. The code is the operator's, who may have no MCollective.
func TestASitesAggregatesRunFromTheOperatorsLibdir(t *testing.T) {
	port, site, own := freePort(t), testdata(t, "site"), t.TempDir()
	nats := pskSettings + "plugin.nats.pool.1.host = 127.0.0.1\nplugin.nats.pool.1.port = " + port + "\n"
	configure := func(name, text string) string { return write(t, filepath.Join(t.TempDir(), name), text) }
	start(t, nil, binary(t, "mcod"), "broker", "--config", configure("broker.cfg", "statedir = state\nbroker.port = "+port+"\n"))
	start(t, nil, binary(t, "mcod"), "--config", configure("server.cfg",
		nats+"identity = new1\nstatedir = state\nagents = stock\nrpcauthorization = false\nlibdir = "+site+"\n"))
	operator := func(libdir string, env ...string) func(...string) outcome {
		env = append(env, "MCO_CONFIG="+configure("client.cfg", nats+"libdir = "+libdir+"\n"))
		return func(args ...string) outcome { return run(env, append([]string{binary(t, "mco")}, args...)...) }
	}
	total := words("rpc stock total -I new1")

	expect(t, operator(own), words("rpc stock tiny -I new1"), 0, "mean 0.000400 s", mcollectiveSummary(t, "tiny", "0.0004"))
	expect(t, operator(own), total, 0, `The aggregate "biggest" was not computed: no libdir on this host`)

	plugin := filepath.Join(own, "mcollective", "aggregate", "biggest.rb")
	write(t, plugin, read(filepath.Join(site, "mcollective", "aggregate", "biggest.rb")))
	missing := write(t, filepath.Join(t.TempDir(), "mcollective.rb"), "raise LoadError\n")
	expect(t, operator(own, "RUBYLIB="+filepath.Dir(missing)), total, 0, "biggest 7", mcollectiveSummary(t, "total", "7"))

	write(t, plugin, `class MCollective::Aggregate::Biggest < MCollective::Aggregate::Base
  def startup_hook; @result.update(:value => {}, :type => :collection); @aggregate_format = "\e%s has %d"; end
  def process_result(_, reply); puts "noise"; MCollective::Log.debug("noise"); @result[:value][reply[:sender]] = reply[:data][:secs]; end
end
`)
	expect(t, operator(own), total, 0, `Summary of Seconds: \x1bnew1 has 7`)
	job := strings.TrimSpace(operator(own)(append(total, "--detach")...).stdout)
	expect(t, operator(own), words("jobs show "+job), 0, `\x1bnew1 has 7`)

	ran := filepath.Join(own, "ran")
	write(t, plugin, "File.write('"+ran+"', 'ran')\nraise 'no database'\n")
	expect(t, operator(own), append(total, "--json"), 0, `"secs":7`)
	if read(ran) != "" {
		t.Error("the aggregate ran for JSON output")
	}
	expect(t, operator(own), total, 0, "was not computed: "+plugin+":2: no database")

	fleettest.Check(t, os.Remove(ran))
	fleettest.Check(t, os.Chmod(plugin, 0o666))
	expect(t, operator(own), total, 0, "was not computed: ", plugin)
	if read(ran) != "" {
		t.Error("an aggregate that every user can change ran")
	}
}

func TestFormatsAgreeWithRuby(t *testing.T) {
	values := map[string]rubyformat.Value{
		"0": rubyformat.Integer(0), "233": rubyformat.Integer(233), "-17": rubyformat.Integer(-17),
		"0.0004": rubyformat.Float(0.0004), "1e-7": rubyformat.Float(1e-7), "-41.9": rubyformat.Float(-41.9),
		"1234567.0": rubyformat.Float(1234567), "2e22": rubyformat.Float(2e22), `"café"`: rubyformat.Text("café"),
	}
	var cases [][2]string
	var ours []string
	for _, flags := range []string{"", "-12", "012", "+", " ", "+012", ".2", "12.4", "-012", "1$"} {
		for _, verb := range strings.Split("d i u f e E g G s p x X o b B #x #o #b", " ") {
			text := "<%" + strings.Repeat("#", len(verb)-1) + flags + verb[len(verb)-1:] + ">"
			format, err := rubyformat.Parse(text)
			fleettest.Check(t, err)
			for literal, value := range values {
				got, err := format.Apply(value)
				if err != nil && strings.Contains(err.Error(), "negative") {
					continue // Ruby writes a two's complement, such as ..fef.
				}
				cases, ours = append(cases, [2]string{text, literal}), append(ours, got)
			}
		}
	}
	input, err := json.Marshal(cases)
	fleettest.Check(t, err)
	ruby := exec.CommandContext(t.Context(), "ruby", "-Eutf-8:utf-8", "-rjson", "-e",
		`puts JSON.parse(STDIN.read).map { |text, value| text % JSON.parse("[#{value}]") rescue "" }.to_json`)
	ruby.Stdin = strings.NewReader(string(input))
	output, err := ruby.Output()
	fleettest.Check(t, err)
	var theirs []string
	fleettest.Check(t, json.Unmarshal(output, &theirs))
	for i, c := range cases {
		if ours[i] != theirs[i] {
			t.Errorf("%q of %s is %q, but %q in Ruby", c[0], c[1], ours[i], theirs[i])
		}
	}
}
