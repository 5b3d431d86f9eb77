//go:build puppet

package puppet_test

import (
	"strings"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/testkit/puppetroot"
)

const (
	sslDir   = "/var/lib/puppet/ssl/"
	stateDir = "/var/cache/puppet/state/"
)

// A site is a host with real Puppet, which has a certificate, and with a broker and two nodes.
// The nodes share that Puppet, so most tests call only the first.
type site struct {
	*puppetroot.Root
	t   *testing.T
	ca  pkitest.Holder
	lab *fleettest.Process
}

// newSite starts a site with the given puppet.conf, and settings of the puppet agent.
func newSite(t *testing.T, puppetConf string, settings ...string) *site {
	t.Helper()
	s := &site{Root: puppetroot.New(t), t: t, ca: pkitest.SiteCert(t, nil, "Puppet CA", true, newKey())}
	identity := pkitest.SiteCert(t, &s.ca, puppetroot.Hostname, false, newKey())
	s.Copy(s.ca.CertFile, sslDir+"certs/ca.pem")
	s.Copy(identity.CertFile, sslDir+"certs/"+puppetroot.Hostname+".pem")
	s.Copy(identity.KeyFile, sslDir+"private_keys/"+puppetroot.Hostname+".pem")
	s.WriteFile(sslDir+"crl.pem", string(s.ca.SiteCRL()))
	s.WriteFile("/etc/puppet/puppet.conf", puppetConf)

	s.Run("mcod", "lab", "--dir", "/lab", "--no-start", "--nodes", "2", "--agents", "puppet").Expect(0)
	s.startLab(settings...)
	s.Env = append(s.Env, "MCO_CONFIG=/lab/users/operator.cfg")
	// On a busy machine, Puppet can take longer to say where its files are than one call waits.
	s.awaitStatus("never run")
	return s
}

// startLab starts the broker and the nodes, with more settings of the puppet agent.
func (s *site) startLab(settings ...string) {
	s.t.Helper()
	for _, setting := range settings {
		for _, file := range []string{"/lab/nodes/node1.lab/server.cfg", "/lab/nodes/node2.lab/server.cfg"} {
			s.WriteFile(file, s.ReadFile(file)+"plugin.puppet."+setting+"\n")
		}
	}
	s.lab = s.Start("mcod", "lab", "--dir", "/lab", "--", "sh", "-c", "echo the lab is up; exec sleep infinity")
	s.lab.AwaitOutput("the lab is up")
}

// mco runs mco for the first node. The words of line are its arguments.
func (s *site) mco(line string, more ...string) fleettest.Result {
	s.t.Helper()
	return s.Run("mco", append(strings.Fields(line+" -I node1.lab"), more...)...)
}

// want requires an exit status and texts in the output, and lets the test go on if they differ.
func (s *site) want(result fleettest.Result, code int, texts ...string) {
	s.t.Helper()
	matches := result.Code == code
	for _, text := range texts {
		matches = matches && strings.Contains(result.Stdout+result.Stderr, text)
	}
	if !matches {
		s.t.Errorf("want exit status %d and %q from %v", code, texts, result)
	}
}

func (s *site) wantFile(name, text string) {
	s.t.Helper()
	if got := s.ReadFile(name); got != text {
		s.t.Errorf("%s holds %q, want %q", name, got, text)
	}
}

// wantData requires a field, written as JSON, in the answer of the data function resource.
func (s *site) wantData(reference, field string) {
	s.t.Helper()
	s.want(s.mco("rpc rpcutil get_data source=resource --json", "query="+reference), 0, field)
}

func (s *site) awaitStatus(text string) {
	s.t.Helper()
	fleettest.Eventually(s.t, "the status has "+text, func() bool {
		return strings.Contains(s.mco("puppet status --json").Stdout, text)
	})
}
