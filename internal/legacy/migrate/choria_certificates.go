package migrate

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
)

// convertCertificates has x509 use the certificates of Choria's provider. If that provider has
// none to use, the new file lacks them and is refused, so it never falls back on a weaker one.
func (m *migration) convertCertificates(s *configFile, role config.Role) {
	if role != config.Broker {
		s.set("securityprovider", "x509")
	}
	callers := m.convertCallers(s, role)
	switch provider, line := s.take("plugin.security.provider"); strings.ToLower(cmp.Or(provider, "puppet")) {
	case "puppet":
		m.useSSLDir(s, role, callers)
	case "file":
		m.useCertificateFiles(s, role)
	default:
		m.decide(s.path, line, "the security provider %.32q has no equivalent; the new file says x509, and needs "+
			"a certificate, its key and the CAs as files, from your own CA or from `mcod join` and `mco cert`", provider)
	}
}

func (m *migration) useCertificateFiles(s *configFile, role config.Role) {
	cert, _ := s.take("plugin.security.file.certificate")
	key, _ := s.take("plugin.security.file.key")
	ca, _ := s.take("plugin.security.file.ca")
	certKey, keyKey := config.X509Cert, config.X509Key
	if role == config.Broker {
		certKey, keyKey = config.BrokerTLSCert, config.BrokerTLSKey
	}
	for _, setting := range []struct {
		key   config.Path
		value string
	}{{certKey, cert}, {keyKey, key}, {config.X509NodeCA, ca}, {config.X509CallerCA, ca}} {
		if setting.value != "" {
			s.set(setting.key.Name(), setting.value)
		}
	}
	if role != config.Node || s.get("identity") != "" {
		return
	}
	// The check of the new file reports a certificate that cannot be read.
	if chain, err := pki.ReadCertificates(m.oldPath(cert)); err == nil {
		m.setIdentity(s, chain[0].Subject.CommonName)
	}
}

func (m *migration) setIdentity(s *configFile, name string) {
	s.set("identity", name)
	m.note(s.path, 0, "identity is not set, so the new file takes %s from this host's certificate; "+
		"it fits no other host", name)
}

func (m *migration) useSSLDir(s *configFile, role config.Role, callers []string) {
	dir, line := s.take("plugin.choria.ssldir")
	if line == 0 {
		dir = m.usualSSLDir(role)
		m.note(s.path, 0, "the new file takes Puppet's ssldir to be %s", dir)
	}
	s.set("plugin.x509.ssldir", dir)
	if role == config.Client {
		user := cmp.Or(m.Getenv("USER"), m.Getenv("USERNAME"), "USER")
		name := cmp.Or(m.Getenv("MCOLLECTIVE_CERTNAME"), user+".mcollective")
		s.set("plugin.x509.certname", name)
		m.decide(s.path, 0, "the new file signs as %s, where Choria chose a certificate by the user's name; "+
			"each other operator needs a file with their own plugin.x509.certname and plugin.x509.ssldir", name)
		return
	}
	if identity := s.get("identity"); identity != "" {
		if identity != strings.ToLower(identity) {
			s.set("plugin.x509.certname", identity)
		}
		return
	}
	// Choria's default is the host's full name, which takes a look-up in DNS to find.
	var names []string
	for _, path := range list(filepath.Join(m.oldPath(dir), "private_keys"), ".pem") {
		names = append(names, strings.TrimSuffix(filepath.Base(path), ".pem"))
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "ca" || pki.MatchAny(callers, name) })
	if len(names) == 1 {
		m.setIdentity(s, names[0])
		return
	}
	m.decide(s.path, 0, "identity is not set: Choria took the host's full name, and Muster takes what `hostname` "+
		"prints; set identity in the new file to the name of the host's certificate")
}

// usualSSLDir returns where Choria finds Puppet's certificates, without asking Puppet.
func (m *migration) usualSSLDir(role config.Role) string {
	const own, upstream, debian = "~/.puppetlabs/etc/puppet/ssl", "/etc/puppetlabs/puppet/ssl", "/var/lib/puppet/ssl"
	exists := func(dir string) bool { return textfile.Stat(m.oldPath(dir)).Exists() }
	switch {
	case runtime.GOOS == "windows":
		return filepath.Join(m.Getenv("ProgramData"), `PuppetLabs\puppet\etc\ssl`)
	case role == config.Client && (os.Geteuid() != 0 || exists(own)):
		return own
	case !exists(upstream) && exists(debian):
		return debian
	}
	return upstream
}

// convertCallers turns Choria's list of regular expressions into plugin.x509.callers. It leaves
// out a pattern that it cannot convert exactly, so that no further certificate becomes a caller.
func (m *migration) convertCallers(s *configFile, role config.Role) (callers []string) {
	patterns, line := s.take("plugin.choria.security.certname_whitelist")
	if line == 0 && m.nodesCallers != nil {
		s.set("plugin.x509.callers", strings.Join(m.nodesCallers, ", "))
		return m.nodesCallers
	}
	for pattern := range strings.SplitSeq(cmp.Or(patterns, `\.mcollective$,\.choria$`), ",") {
		pattern = strings.TrimSpace(pattern)
		converted, ok := wildcardsOf(pattern)
		if !ok {
			m.decide(s.path, line, "the callers' pattern `%s` cannot be written with wildcards, so it is left out; "+
				"add those callers to plugin.x509.callers", pattern)
		}
		callers = append(callers, converted...)
	}
	if role == config.Node {
		m.nodesCallers = append([]string{}, callers...)
	}
	s.set("plugin.x509.callers", strings.Join(callers, ", "))
	if len(callers) > 0 {
		m.note(s.path, line, "the certificates %s are callers, and the CA's others are nodes; "+
			"plugin.x509.callers must be the same on brokers, nodes and clients", strings.Join(callers, ", "))
	}
	return callers
}
