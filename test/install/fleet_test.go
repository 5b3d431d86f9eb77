// Package install_test tests how nodes install, confirm, undo and catch up with bundles. Its broker
// serves whatever a test puts in a folder, as a dishonest one could.
package install_test

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/filter"
	"example.org/muster/internal/bundle"
	"example.org/muster/internal/config"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/security"
)

// build returns programs whose broker answers nodes from the folder $BUNDLES. Their node counts
// down the number in the file $BUNDLES/kill-at at each step that writes a bundle, and kills itself at 0.
func build(t *testing.T) string {
	const imports = "\"example.org/muster/internal/wire/protocol\"\n)"
	const save = "return atomicfile.Write(filepath.Join(s.dir, stateFile)"
	dir := fleettest.BuildPatched(t, []fleettest.Patch{
		{File: "broker/broker.go", Old: "if err := b.mux.Serve(", New: "serveFolder(b.mux)\nif err := b.mux.Serve("},
		{File: "broker/serve_roster.go", Old: imports, New: imports + `
			import "os"
			func serveFolder(m *bus.Mux) {
				dir := os.Getenv("BUNDLES") + "/"
				bus.Handle(m, protocol.KindNode, protocol.OpCurrentBundles, bus.SmallQuestion,
					func(context.Context, protocol.Peer, protocol.CurrentBundlesQuery) (a protocol.CurrentBundles, _ error) {
						text, _ := os.ReadFile(dir + "current")
						return a, json.Unmarshal(text, &a)
					})
				bus.Handle(m, protocol.KindNode, protocol.OpFetchBundleDelta, bus.SmallQuestion,
					func(_ context.Context, _ protocol.Peer, q protocol.BundleDeltaQuery) ([]byte, error) {
						return os.ReadFile(dir + q.Digest.String() + ".delta")
					})
				bus.Handle(m, protocol.KindNode, protocol.OpFetchBundle, bus.SmallQuestion,
					func(_ context.Context, _ protocol.Peer, q protocol.BundleChunkQuery) ([]byte, error) {
						packed, err := os.ReadFile(dir + q.Digest.String())
						return packed[q.Offset:min(q.Offset+protocol.ChunkSize, int64(len(packed)))], err
					})
			}`},
		{File: "internal/bundle/pack.go", Old: imports, New: imports + `
			import "os"
			func Step() {
				path := os.Getenv("BUNDLES") + "/kill-at"
				if left, _ := os.ReadFile(path); len(left) == 1 && left[0] == 0 {
					self, _ := os.FindProcess(os.Getpid())
					self.Kill()
					select {}
				} else if len(left) == 1 {
					os.WriteFile(path, []byte{left[0] - 1}, 0o600)
				}
			}`},
		{File: "internal/bundle/content.go", Old: "earlierDir string) error {", New: "earlierDir string) error { defer Step()"},
		{File: "internal/node/bundlestore/files.go", Old: "return file.Commit(", New: "bundle.Step(); return file.Commit("},
		{File: "internal/node/bundlestore/state.go", Old: save, New: "bundle.Step(); defer bundle.Step(); " + save},
	}, "mcod")
	fleettest.Check(t, os.Symlink(filepath.Join(fleettest.Bin(t), "mco"), filepath.Join(dir, "mco")))
	return dir
}

// A fleet has one node, whose own policies allow alice, and also the users bob and carol.
type fleet struct {
	*fleettest.Fleet
	t *testing.T
	// kind begins each caller id, such as "cert=".
	kind, node, folder string
	clients            map[string]*client.Client
}

func newFleet(t *testing.T, bin, scheme string) *fleet {
	lab := fleettest.NewWithBin(t, bin, "--nodes", "1", "--agents", "bundle,data", "--security", scheme,
		"--user", "alice", "--user", "bob", "--user", "carol")
	f := &fleet{Fleet: lab, t: t, node: lab.Names[0], folder: t.TempDir(), clients: map[string]*client.Client{}}
	f.kind = map[string]string{"x509": "cert=", "sshkey": "sshkey="}[scheme]
	f.Env = append(f.Env, "BUNDLES="+f.folder)
	f.write(f.NodeFile(f.node, "policies", "bundle.policy"), f.text("allow\t@alice\t*\t*\t*\n"))
	f.write(f.NodeFile(f.node, "facts.yaml"), "environment: production\n")
	return f
}

// text replaces each @ by the start of a caller id.
func (f *fleet) text(s string) string { return strings.ReplaceAll(s, "@", f.kind) }

func (f *fleet) write(path, text string) {
	f.t.Helper()
	fleettest.Check(f.t, os.MkdirAll(filepath.Dir(path), 0o755))
	fleettest.Check(f.t, os.WriteFile(path, []byte(text), 0o600))
}

func (f *fleet) as(user string) *client.Client {
	if f.clients[user] == nil {
		f.User = user
		f.clients[user] = f.Client()
		f.User = "alice"
	}
	return f.clients[user]
}

func (f *fleet) signer(user string) security.Signer {
	cfg := pkitest.Must(config.Load(config.Options{Role: config.Client, File: f.UserConfig(user)}))
	return pkitest.Must(trust.Provider(cfg, trust.Options{}))
}

// restart kills the node if it runs, and starts it again.
func (f *fleet) restart() {
	if node := f.Nodes[f.node]; node != nil && node.Running() {
		node.Kill()
	}
	f.AwaitOnline()
	f.StartNode(f.node)
	f.AwaitOnline(f.node)
}

// files maps paths to texts. One that begins with #! is executable.
type files map[string]string

// version returns a bundle that alice may replace, and whose every part names its version.
func version(name string) files {
	return files{
		"policies/bundle.policy":  "allow\t@alice\t*\t*\t*\n",
		"policies/data.policy":    "allow\t@alice\t*\t*\t*\n",
		"policies/rpcutil.policy": "deny\t@bob\t*\t" + "environment!=" + name + "\t*\n",
		"data/common.yaml":        "layer: " + name + "\n",
		"server.cfg.d/v.cfg":      "data.value.setting = " + name + "\n",
	}
}

func (fs files) with(path, text string) files {
	fs[path] = text
	return fs
}

// A push is a signed bundle that the broker serves.
type push struct {
	protocol.BundleHeader
	user   string
	signed protocol.Signed
}

// sign makes a bundle from the serial before its own. edits change the header first.
func (f *fleet) sign(user string, serial uint64, fs files, edits ...func(*protocol.BundleHeader)) push {
	var content bundle.Content
	for path, text := range fs {
		content = append(content, bundle.File{Path: path, Data: []byte(f.text(text)), Executable: strings.HasPrefix(text, "#!")})
	}
	slices.SortFunc(content, func(a, b bundle.File) int { return cmp.Compare(a.Path, b.Path) })
	return f.signPacked(user, serial, pkitest.Must(content.Pack()), edits...)
}

func (f *fleet) signPacked(user string, serial uint64, packed []byte, edits ...func(*protocol.BundleHeader)) push {
	h := protocol.BundleHeader{
		BundleID: protocol.BundleID{Serial: serial, Digest: protocol.Sum(packed)}, Size: int64(len(packed)),
		Base: protocol.BundleID{Serial: serial - 1}, Collective: "mcollective", Issued: protocol.At(time.Now()),
	}
	for _, edit := range edits {
		edit(&h)
	}
	f.write(filepath.Join(f.folder, h.Digest.String()), string(packed))
	return push{h, user, pkitest.Must(protocol.SignBundle(f.t.Context(), f.signer(user), h))}
}

func forStaging(h *protocol.BundleHeader) {
	h.Filter = filter.Spec{Facts: []string{"environment=staging"}}
}

func (f *fleet) request(agent, action string, inputs agents.Inputs) client.Request {
	return client.Request{Selection: client.Selection{Nodes: []string{f.node}}, Agent: agent, Action: action, Inputs: inputs}
}

func (f *fleet) call(user, agent, action string, inputs agents.Inputs) (result client.Result) {
	f.t.Helper()
	observer := client.Observer{Result: func(r client.Result) { result = r }}
	_, err := f.as(user).Call(f.t.Context(), f.request(agent, action, inputs), observer)
	fleettest.Check(f.t, err)
	return result
}

func (f *fleet) install(p push) client.Result {
	f.t.Helper()
	return f.call(p.user, bundle.Agent, bundle.Install, bundle.InstallInputs(p.signed))
}

func (f *fleet) confirm(p push) client.Result {
	f.t.Helper()
	return f.call(p.user, bundle.Agent, bundle.Confirm, bundle.ConfirmInputs(p.BundleID))
}

func (f *fleet) push(p push) {
	f.t.Helper()
	f.expect(f.install(p), client.OK)
	f.expect(f.confirm(p), client.OK)
}

func (f *fleet) expect(r client.Result, outcome client.Outcome, texts ...string) {
	f.t.Helper()
	if r.Outcome != outcome {
		f.t.Fatalf("%s %s is %s (%s), want %s", r.Agent, r.Action, r.Outcome, r.Message, outcome)
	}
	for _, text := range texts {
		if !strings.Contains(r.Message+string(r.Data), text) {
			f.t.Fatalf("%s %s answers %s %s, which lacks %q", r.Agent, r.Action, r.Message, r.Data, text)
		}
	}
}

func (f *fleet) status() (report bundle.Report) {
	f.t.Helper()
	result := f.call("alice", bundle.Agent, bundle.Status, nil)
	f.expect(result, client.OK)
	fleettest.Check(f.t, json.Unmarshal(result.Data, &report))
	return report
}

// inForce returns the name of the version that the node has, or "" for its own files. It fails the
// test if the parts disagree.
func (f *fleet) inForce() string {
	f.t.Helper()
	get := func(key string) string {
		var data struct{ Value string }
		result := f.call("alice", "data", "get", agents.Inputs{"key": agents.Text(key)})
		f.expect(result, client.OK)
		fleettest.Check(f.t, json.Unmarshal(result.Data, &data))
		return data.Value
	}
	layer, setting, ping := get("layer"), get("setting"), f.call("bob", "rpcutil", "ping", nil)
	policy := ""
	if ping.Outcome != client.OK {
		_, path, _ := strings.Cut(ping.Message, " at ")
		path, _, _ = strings.Cut(path, ":")
		_, policy, _ = strings.Cut(fleettest.Read(f.t, path), "!=")
		policy, _, _ = strings.Cut(policy, "\t")
	}
	if layer != setting || layer != policy {
		f.t.Fatalf("the data is %q, the settings are %q and the policies are %q (%s)", layer, setting, policy, ping.Message)
	}
	return layer
}

func (f *fleet) expectInForce(name string) {
	f.t.Helper()
	if got := f.inForce(); got != name {
		f.t.Fatalf("the node has version %q, want %q; %+v", got, name, f.status())
	}
}

func (f *fleet) release(p push) protocol.CurrentBundle {
	return pkitest.Must(protocol.ReleaseBundle(f.t.Context(), f.signer(p.user), p.signed, protocol.At(time.Now())))
}

// offer makes the broker say that these bundles are current.
func (f *fleet) offer(bundles ...protocol.CurrentBundle) {
	f.write(filepath.Join(f.folder, "current"), string(pkitest.Must(json.Marshal(protocol.CurrentBundles{Bundles: bundles}))))
}

func (f *fleet) expectAudited(texts ...string) {
	f.t.Helper()
	log := fleettest.Read(f.t, f.NodeFile(f.node, "audit.log"))
	for line := range strings.Lines(log) {
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, f.text(text)) }) {
			return
		}
	}
	f.t.Fatalf("no line of the audit log has all of %q:\n%s", texts, log)
}

func (f *fleet) mcod(args ...string) fleettest.Result {
	return f.Run("mcod", append(args, "--config", f.NodeFile(f.node, "server.cfg"))...)
}

// runUntilKilled calls the bundle agent as alice, and reports whether the call was ok before the
// node ended.
func (f *fleet) runUntilKilled(action string, inputs agents.Inputs) (ok bool) {
	ctx, cancel := context.WithCancel(f.t.Context())
	defer cancel()
	done, alice := make(chan client.Result, 1), f.as("alice")
	go func() {
		var result client.Result
		_, _ = alice.Call(ctx, f.request(bundle.Agent, action, inputs), client.Observer{Result: func(r client.Result) { result = r }})
		done <- result
	}()
	fleettest.Eventually(f.t, "the call or the node ends", func() bool { return len(done) > 0 || !f.Nodes[f.node].Running() })
	cancel()
	return (<-done).Outcome == client.OK
}
