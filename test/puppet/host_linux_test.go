//go:build puppet

// Package puppet applies the module in packaging/puppet with real Puppet.
package puppet

import (
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/puppetroot"
)

const (
	hostname = puppetroot.Hostname
	ssldir   = "/var/lib/puppet/ssl"

	// These are the exit statuses of puppet apply --detailed-exitcodes.
	unchanged = 0
	changed   = 2
	failed    = 4

	// Every secret in the manifests has this text, so that a leak of any is noticed.
	secretMark = "s3cr3t"
	psk        = "Sensitive('" + secretMark + "-shared-key-of-the-fleet')"

	// plain leaves out the package manager and the node's own runs of Puppet, which cost time.
	plain = "manage_packages => false, yaml_fact_cron => false, middleware_hosts => ['" + hostname + "'],"
)

// A host is a test root that has the module, an account for alice, and a stand-in for systemctl.
type host struct {
	*puppetroot.Root
	t *testing.T
	// secrets are the texts that must not be in Puppet's output or reports.
	secrets []string
}

func newBareHost(t *testing.T) *host {
	h := &host{Root: puppetroot.New(t), t: t, secrets: []string{secretMark, "PRIVATE KEY-----\n"}}
	h.Copy(filepath.Join(fleettest.Root(t), "packaging/puppet"), "/modules/muster")
	h.Copy("testdata/systemctl", "/usr/bin/systemctl")
	// Puppet uses its systemd provider only if process 1 has that name.
	h.Shell(`echo systemd >/run/comm; mount --bind /run/comm /proc/1/comm; useradd --create-home alice`).Expect(0)
	return h
}

// newHost adds the units and the account that the packages would.
func newHost(t *testing.T) *host {
	h := newBareHost(t)
	h.Copy(filepath.Join(fleettest.Root(t), "packaging/systemd"), "/usr/lib/systemd/system")
	h.Copy(filepath.Join(fleettest.Root(t), "packaging/scripts/postinstall.sh"), "/tmp/postinstall.sh")
	h.Run("sh", "/tmp/postinstall.sh").Expect(0)
	return h
}

// apply runs Puppet with the defaults of version 8, and with all the output that could show a secret.
// The result's Stdout has the log without its debug lines.
func (h *host) apply(manifest string, flags ...string) fleettest.Result {
	h.t.Helper()
	h.WriteFile("/tmp/site.pp", manifest)
	h.WriteFile("/run/units/actions", "")
	result := h.Run("puppet", append([]string{
		"apply", "/tmp/site.pp", "--modulepath=/modules", "--detailed-exitcodes", "--color=false",
		"--strict=error", "--strict_variables", "--no-include_legacy_facts", "--no-preprocess_deferred",
		"--debug", "--show_diff", "--lastrunreport=/tmp/report.yaml", "--write-catalog-summary",
	}, flags...)...)
	everything := result.Stdout + result.Stderr
	if h.Exists("/tmp/report.yaml") {
		everything += h.ReadFile("/tmp/report.yaml")
	}
	for line := range strings.Lines(everything) {
		for _, secret := range h.secrets {
			if strings.Contains(line, secret) {
				h.t.Errorf("Puppet shows a secret: %s", line)
			}
		}
	}
	var log strings.Builder
	for line := range strings.Lines(result.Stdout) {
		if strings.HasPrefix(line, "Notice: ") {
			log.WriteString(line)
		}
	}
	result.Stdout = log.String()
	return result
}

// converge applies a manifest that changes something, and draws no warning.
func (h *host) converge(manifest string) fleettest.Result {
	h.t.Helper()
	result := h.apply(manifest).Expect(changed)
	for line := range strings.Lines(result.Stderr) {
		// Puppet itself warns that the root has no address, and that sprintf has no return type.
		expected := strings.Contains(line, "serverip") || strings.Contains(line, "Deferred function sprintf")
		if strings.HasPrefix(line, "Warning: ") && !expected {
			h.t.Error(line)
		}
	}
	return result
}

// expectActions checks what the last run did to the services.
func (h *host) expectActions(want ...string) {
	h.t.Helper()
	got := strings.ReplaceAll(strings.TrimSpace(h.ReadFile("/run/units/actions")), "\n", ", ")
	if got != strings.Join(want, ", ") {
		h.t.Errorf("the services saw %q, want %q", got, want)
	}
}

// expectLines checks that a file has each of these whole lines.
func (h *host) expectLines(file string, lines ...string) {
	h.t.Helper()
	text := h.ReadFile(file)
	for _, line := range lines {
		if !strings.Contains(text, "\n"+line+"\n") {
			h.t.Errorf("%s lacks %q:\n%s", file, line, text)
		}
	}
}

// mco runs mco as an account, with the configuration that Puppet gave it.
func (h *host) mco(account string, args ...string) fleettest.Result {
	h.t.Helper()
	return h.Run("runuser", append([]string{"-u", account, "--", "mco"}, args...)...)
}

// awaitCall repeats a call until it succeeds on this host's node.
func (h *host) awaitCall(account string, args ...string) {
	h.t.Helper()
	var last fleettest.Result
	answered := false
	defer func() {
		if !answered {
			h.t.Log(last, h.Shell("tail -n 20 /run/units/*.log"))
		}
	}()
	fleettest.Eventually(h.t, "the node answers "+account, func() bool {
		last = h.mco(account, args...)
		answered = last.Code == 0 && strings.Contains(last.Stdout, hostname)
		return answered
	})
}

// makeCertificates gives the host a CA, a certificate and a CRL in Puppet's ssldir, which only root
// can read, and alice a certificate from the same CA in /keys.
func (h *host) makeCertificates() {
	h.t.Helper()
	h.Shell(`
mkdir -p /keys ` + ssldir + `/certs ` + ssldir + `/private_keys; cd /keys
new='openssl req -x509 -days 90 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'
$new -subj '/CN=Puppet CA' -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign,cRLSign
for name in ` + hostname + ` alice.ops.example.test; do
	$new -subj /CN=$name -keyout $name.key -out $name.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:$name \
		-addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth
done
printf '[ca]\ndefault_ca=d\n[d]\ndatabase=index\ncrlnumber=number\ndefault_md=sha256\n' >ca.conf
touch index; echo 01 >number
openssl ca -config ca.conf -gencrl -crldays 2 -cert ca.pem -keyfile ca.key -out ` + ssldir + `/crl.pem
cp ca.pem ` + hostname + `.pem ` + ssldir + `/certs
cp ` + hostname + `.key ` + ssldir + `/private_keys/` + hostname + `.pem
chmod 700 /keys ` + ssldir).Expect(0)
}
