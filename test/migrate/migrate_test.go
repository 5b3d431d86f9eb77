// Package migrate_test converts whole sites with mco migrate, and runs the result.
package migrate_test

import (
	"encoding/json"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.org/muster/internal/legacy/migrate"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/conformance"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/pkitest"
)

// A site is a copy of a configuration, with certificates in Puppet's layout.
type site struct {
	// The fleet gives the commands their environment and the broker a port. Its own files are not used.
	*fleettest.Fleet
	t   *testing.T
	dir string
}

func newSite(t *testing.T, from string) site {
	s := site{Fleet: fleettest.New(t, "--nodes", "1"), t: t, dir: filepath.Join(t.TempDir(), "old")}
	ssl := t.TempDir()
	ca := pkitest.SiteCert(t, nil, "Puppet CA", true, pki.NewKey())
	pkitest.Write(t, filepath.Join(ssl, "certs", "ca.pem"), fleettest.Read(t, ca.CertFile))
	for _, name := range []string{"localhost", "web01.example.com", "alice.mcollective", "bob.mcollective"} {
		holder := pkitest.SiteCert(t, &ca, name, false, pki.NewKey())
		pkitest.Write(t, filepath.Join(ssl, "certs", name+".pem"), fleettest.Read(t, holder.CertFile))
		pkitest.Write(t, filepath.Join(ssl, "private_keys", name+".pem"), fleettest.Read(t, holder.KeyFile))
	}
	_, port, _ := net.SplitHostPort(s.Address())
	fill := strings.NewReplacer("{dir}", s.dir, "{ssl}", ssl, "{port}", port)
	fleettest.Check(t, fs.WalkDir(os.DirFS(from), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			pkitest.Write(t, filepath.Join(s.dir, path), fill.Replace(fleettest.Read(t, filepath.Join(from, path))))
		}
		return err
	}))
	return s
}

// migrate converts the site as a user would.
func (s site) migrate(user string) (report migrate.Report) {
	s.Env = []string{"USER=" + user}
	result := s.MCO("migrate", s.dir, "--json", "--to", s.dir+"-"+user).Expect(0)
	fleettest.Check(s.t, json.Unmarshal([]byte(result.Stdout), &report))
	return report
}

func TestEachNewFilePassesTheCheckOrTheReportSaysWhyNot(t *testing.T) {
	t.Parallel()
	configs := filepath.Join(conformance.Dir(t), "configs")
	// Each case has the cause of the refusal of each daemon's file, or "" if it is to pass.
	for from, causes := range map[string]map[string]string{
		filepath.Join(configs, "psk"):    {"server": "plugin.psk is not set"},
		filepath.Join(configs, "ssl"):    {"server": "server_private.pem"},
		filepath.Join(configs, "sshkey"): {"server": ""},
		"testdata/puppet":                {"server": "", "broker": ""},
		"testdata/file":                  {"server": "", "broker": ""},
		"testdata/ruby":                  {"server": ""},
		"testdata/cluster":               {"broker": ""},
		"testdata/srv":                   {"server": "no broker is configured", "broker": "three or five"},
		"testdata/tokens":                {"server": "plugin.x509.cert is not set", "broker": "broker.tls.cert"},
	} {
		t.Run(filepath.Base(from), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, from)
			if filepath.Base(from) == "sshkey" {
				key := pkitest.Write(t, filepath.Join(s.dir, "host_key"), pkitest.Must(pki.EncodeKey(pki.NewKey())))
				pkitest.Write(t, filepath.Join(s.dir, "plugin.d", "sshkey.cfg"),
					"server.private_key = "+key+"\nserver.sshd_config = none\n")
			}
			report := s.migrate("alice")
			for role, cause := range causes {
				args := []string{"--check", "--config", filepath.Join(report.Folder, role+".cfg")}
				if role == "broker" {
					args = slices.Insert(args, 0, "broker")
				}
				var refusals string
				for _, f := range report.Findings {
					if f.Decide && strings.HasPrefix(filepath.Base(f.File), role) && strings.HasPrefix(f.Message, "Muster refuses") {
						refusals += f.Message + "\n"
					}
				}
				if cause == "" {
					s.Run("mcod", args...).Expect(0)
				} else {
					s.Run("mcod", args...).Expect(1, cause)
				}
				if !strings.Contains(refusals, cause) || cause == "" && refusals != "" {
					t.Errorf("%s: the report's refusals are %q, want %q", role, refusals, cause)
				}
			}
		})
	}
}

func TestAConvertedChoriaSiteAnswersItsCallers(t *testing.T) {
	t.Parallel()
	for _, provider := range []string{"puppet", "file"} {
		t.Run(provider, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, filepath.Join("testdata", provider))
			folder := s.migrate("alice").Folder
			for _, role := range []string{"broker", "server"} {
				s.Append(filepath.Join(folder, role+".cfg"), "statedir = "+role+"-state")
			}
			fleettest.Start(t, s.Command("mcod", "broker", "--config", filepath.Join(folder, "broker.cfg")))
			fleettest.Start(t, s.Command("mcod", "--config", filepath.Join(folder, "server.cfg")))
			mco := func(folder string, args ...string) fleettest.Result {
				return s.MCO(append(args, "--config", filepath.Join(folder, "client.cfg"))...)
			}
			fleettest.Eventually(t, "the node answers", func() bool { return mco(folder, "ping").Code == 0 })
			mco(folder, "ping").Expect(0, "web01.example.com")
			getFact := []string{"rpc", "rpcutil", "get_fact", "fact=role"}
			mco(folder, getFact...).Expect(0, "Value: web")
			if provider != "puppet" {
				return
			}
			// A deny rule still holds for its caller, and a node's certificate is still no caller's.
			mco(s.migrate("bob").Folder, getFact...).Expect(2, "denied", "rpcutil.policy:3")
			s.Append(filepath.Join(folder, "client.cfg"), "plugin.x509.certname = web01.example.com")
			mco(folder, "ping").Expect(1, "refused these credentials")
		})
	}
}
