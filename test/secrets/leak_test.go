package secrets_test

import (
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/conjurtest"
	"example.org/muster/internal/testkit/fleettest"
)

// tapFleet makes every node and the operator reach the broker through a tap.
func tapFleet(t *testing.T, f *fleettest.Fleet) *tap {
	credentials := filepath.Join(f.Dir, "credentials")
	pair := func(kind, name string) tls.Certificate {
		return loadPair(t, filepath.Join(credentials, kind, name+".pem"), filepath.Join(credentials, kind, name+".key"))
	}
	parties, configs := []tls.Certificate{pair("callers", f.User)}, []string{f.UserConfig(f.User)}
	for _, node := range f.Names {
		parties, configs = append(parties, pair("nodes", node)), append(configs, f.NodeFile(node, "server.cfg"))
	}
	p := startTap(t, f.Address(), filepath.Join(credentials, "node-ca.pem"), pair("brokers", "broker"), parties...)
	for _, config := range configs {
		f.Append(config, fmt.Sprint("plugin.nats.pool.1.port = ", p.listener.Addr().(*net.TCPAddr).Port))
	}
	return p
}

// below returns the content of every file under a path.
func below(t *testing.T, path string) (all []byte) {
	err := filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		all = append(append(all, content...), '\n')
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// TestASecretIsSeenOnlyByItsAction hands a secret to actions that print it in
// every way, then searches all that left the nodes or stayed on disk. A control,
// sent as an ordinary input beside it, must be found in each of those places.
func TestASecretIsSeenOnlyByItsAction(t *testing.T) {
	head, tail, control := "S"+rand.Text()[:15], "T"+rand.Text()[:15], "C"+rand.Text()[:15]
	secret := head + `"/é ` + tail
	f := fleettest.New(t, "--nodes", "2", "--agents", "shell,filemgr,data")
	wire, store, outside := tapFleet(t, f), conjurtest.Start(t), t.TempDir()
	store.Set("db/password", secret, "host/node1.lab", "host/node2.lab")
	store.Set("db/folder", "/absent/"+tail, "host/node1.lab", "host/node2.lab")
	f.Append(filepath.Join(outside, "conjur.pem"), string(store.Certificate))
	f.Append(filepath.Join(outside, "conjur.conf"), "appliance_url: "+store.URL, "account: "+conjurtest.Account,
		"cert_file: conjur.pem")
	f.Append(filepath.Join(outside, "common.yaml"), "db: {password: sdb://conjur/db/password}")
	f.Append(f.BrokerConfig(), "loglevel = debug")
	for _, node := range f.Names {
		f.Append(f.NodeFile(node, "server.cfg"), "loglevel = debug", "data.dir = "+outside,
			"plugin.sdb.conjur.driver = conjur", "plugin.sdb.conjur.conf_file = "+filepath.Join(outside, "conjur.conf"),
			"plugin.sdb.conjur.identity_file = absent",
			"plugin.sdb.conjur.host_factory_token = "+conjurtest.FactoryToken)
		f.Append(f.NodeFile(node, "policies", "secrets.policy"), "allow\tcert=operator\tconjur/db/*\t*\t*")
	}
	f.StartAll()

	var shown strings.Builder
	mco := func(code int, want string, args ...string) fleettest.Result {
		t.Helper()
		r := f.MCO(args...).Expect(code, want)
		shown.WriteString(r.Stdout + r.Stderr)
		return r
	}
	const reference = "env.PW=sdb://conjur/db/password"
	script := `echo "` + control +
		` $PW"; echo "$PW" >&2; printf %s "$PW" | base64; printf %s "user:$PW" | base64 -w0; ` +
		`printf %s "$PW" | od -An -v -tx1 | tr -d ' \n'; echo; printf %s "$PW" | head -c 9; sleep 0.3; printf %s "$PW" | tail -c +10`
	mco(0, control+" [masked]", "rpc", "shell", "run", "command="+script, "--secret", reference, "--json", "--all")
	mco(0, control+" [masked]", "shell", "run", script, "--secret", "env.PW=data://db.password", "--all")
	mco(2, "[masked]", "rpc", "shell", "run", `command=echo "$PW" >&2; exit 3`, "--secret", reference, "--all", "-v")
	mco(2, "[masked]", "rpc", "shell", "run", "command=true", "--secret", "cwd=sdb://conjur/db/folder", "--all")
	mco(0, "[masked]", "rpc", "filemgr", "status", "--secret", "file=sdb://conjur/db/folder", "--all", "--json")

	// A background job writes its output to the node's disk.
	done := filepath.Join(outside, "done")
	mco(0, "handle", "rpc", "shell", "start", "command="+script+"; touch "+done, "--secret", reference, "-I",
		"node1.lab", "--json")
	fleettest.Eventually(t, "the background job's end", func() bool { _, err := os.Stat(done); return err == nil })

	// A detached call's reply goes to the job store alone.
	job := strings.TrimSpace(mco(0, "", "rpc", "shell", "run", "command="+script, "--secret", reference, "--all",
		"--detach").Stdout)
	mco(0, control+" [masked]", "jobs", "watch", job, "--json")

	written := filepath.Join(outside, "written")
	mco(0, "", "file", "put", written, "--mode", "0640", "--secret", "content=sdb://conjur/db/password", "-I",
		"node2.lab")
	if info, err := os.Stat(written); err != nil || info.Mode() != 0o640 || string(below(t, written)) != secret+"\n" {
		t.Errorf("the file that was to hold the secret: %v, %v", info, err)
	}

	var logs strings.Builder
	for _, p := range []*fleettest.Process{f.Nodes["node1.lab"], f.Nodes["node2.lab"], f.Broker} {
		r := p.Stop()
		logs.WriteString(r.Stdout + r.Stderr)
	}
	for _, place := range []struct {
		name    string
		content []byte
		control string
	}{
		{"the broker's traffic", wire.recording(), control + " [masked]"},
		{"the job store", below(t, filepath.Join(f.Dir, "state")), control + " [masked]"},
		{"the node's state", below(t, f.NodeFile("node1.lab", "state")), control + " [masked]"},
		{"the audit log", below(t, f.NodeFile("node2.lab", "audit.log")), "sdb://conjur/db/password"},
		{"the daemons' logs", []byte(logs.String()), "node1.lab"},
		{"mco's output", []byte(shown.String()), control},
		{"the fleet's files", below(t, f.Dir), control},
	} {
		if !holds(place.content, place.control) {
			t.Errorf("%s: the search does not find the control, %q", place.name, place.control)
		}
		if holds(place.content, head[:9]) || holds(place.content, tail) {
			t.Errorf("%s holds the secret", place.name)
		}
	}
	for _, credential := range []string{
		store.APIKey("host/node1.lab"), store.APIKey("host/node2.lab"), conjurtest.FactoryToken,
	} {
		if holds(wire.recording(), credential) || holds([]byte(logs.String()), credential) {
			t.Error("a node's Conjur credential is in the traffic or a log")
		}
	}
}
