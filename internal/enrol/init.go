package enrol

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
)

const initHeader = "# Written by mcod init."

// BrokerOptions describes a broker's host.
type BrokerOptions struct {
	Dir string
	// Hosts are the broker's names and addresses. Nodes are given the first.
	Hosts []string
	// Listen is the address to listen on. Empty means all of them, unless every
	// one of Hosts is loopback.
	Listen string
	Port   int
	// StateDir is optional.
	StateDir string
}

func (o BrokerOptions) check() error {
	if len(o.Hosts) == 0 || o.Port < 1 || o.Port > 65535 {
		return errors.New("a broker needs a host name, and a port from 1 to 65535")
	}
	if o.Listen != "" && net.ParseIP(o.Listen) == nil {
		return fmt.Errorf("%.80q is not an IP address to listen on", o.Listen)
	}
	for _, host := range o.Hosts {
		if net.ParseIP(host) == nil && pki.CheckName(host) != nil {
			return fmt.Errorf("%.80q is neither a host name nor an IP address", host)
		}
	}
	return nil
}

// Address returns the address at which nodes and operators reach the broker.
func (o BrokerOptions) Address() string { return net.JoinHostPort(o.Hosts[0], strconv.Itoa(o.Port)) }

// Init creates a trial fleet on one host: its CAs, its first broker and its first operator, who is
// an administrator. If Dir already holds a broker, it changes nothing and returns false. It is safe
// to run again after a failure.
func Init(o BrokerOptions, operator string) (made bool, err error) {
	if err := errors.Join(o.check(), pki.CheckName(operator)); err != nil {
		return false, err
	}
	dir := configDir(o.Dir)
	switch {
	case dir.has("broker.cfg") && dir.has(nodeCAKeyFile):
		return false, nil
	case dir.has("broker.cfg"),
		dir.has("client.cfg") && !dir.startsWith("client.cfg", initHeader),
		dir.has(nodeCAFile) && !dir.has(nodeCAKeyFile):
		return false, fmt.Errorf("%s already holds a configuration that mcod init did not write; "+
			"move it away, or choose another with --dir", dir)
	}
	if err := dir.make(); err != nil {
		return false, err
	}
	nodes, err := dir.authority(pki.Node, nodeCAFile, nodeCAKeyFile)
	if err != nil {
		return false, err
	}
	callers, err := dir.authority(pki.Caller, callerCAFile, callerCAKeyFile)
	if err != nil {
		return false, err
	}
	// A node on this host reads these policies too, until it has a bundle.
	if err := dir.writeNew("policies/"+defaultPolicy, firstPolicy(operator)); err != nil {
		return false, err
	}
	if err := dir.writeAdmin(initHeader, callers, operator, o.Address()); err != nil {
		return false, err
	}
	return true, o.write(nodes, dir.stateDir("-broker"), []string{operator}, nil)
}

// writeAdmin writes the first operator's key, certificate and starter bundle, and lastly client.cfg.
func (f configDir) writeAdmin(header string, callers *pki.Authority, operator, broker string) error {
	certFile, keyFile := "admin/operator.pem", operatorKeyFile
	request := pki.Request{Role: pki.Caller, Name: operator, Lifetime: CallerLifetime}
	if err := f.issue(callers, request, keyFile, certFile, "admin/"+issuedDir+operator+".pem"); err != nil {
		return err
	}
	if err := f.writeStarterBundle(operator); err != nil {
		return err
	}
	client := newSettings(header)
	client.connect([]string{broker}, certFile, keyFile)
	client.set("plugin.x509.caller_ca_key", callerCAKeyFile)
	return f.write("client.cfg", client.bytes())
}

// InitBroker writes the configuration directory of an additional broker. first is the configuration
// of an existing broker of the fleet. The new directory holds the node CA's key.
func InitBroker(first *config.Config, o BrokerOptions) error {
	if err := o.check(); err != nil {
		return err
	}
	dir := configDir(o.Dir)
	if dir.has("broker.cfg") || dir.has(nodeCAFile) {
		return fmt.Errorf("%s already holds a configuration", dir)
	}
	if config.BrokerNodeCAKey.Get(first) == "" {
		return fmt.Errorf("%s has no broker.node_ca_key to sign with", first.File())
	}
	nodes, err := pki.LoadAuthority(config.BrokerNodeCA.Get(first), config.BrokerNodeCAKey.Get(first))
	if err != nil {
		return err
	}
	for name, key := range map[string]config.Path{nodeCAFile: config.BrokerNodeCA, callerCAFile: config.BrokerCallerCA} {
		certs, err := pki.ReadCertificates(key.Get(first))
		if err == nil {
			err = dir.write(name, pki.EncodeCertificates(certs...))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	if err := pki.WriteKey(dir.path(nodeCAKeyFile), nodes.Key); err != nil {
		return err
	}
	// The new broker keeps its state as the first does: at the same path, or inside its configuration directory.
	state := "state-broker"
	if !strings.HasPrefix(config.StateDir.Get(first), first.Dir()+string(os.PathSeparator)) {
		state = config.StateDir.Get(first)
	}
	return o.write(nodes, state, config.BrokerAdmins.Get(first), config.BrokerAuditors.Get(first))
}

// write issues the broker's certificate and writes broker.cfg. That file is written last, because
// it marks the directory as complete.
func (o BrokerOptions) write(nodes *pki.Authority, stateDir string, admins, auditors []string) error {
	dir := configDir(o.Dir)
	// The certificate lasts as long as the CA. A shorter life would add nothing, because the CA's key is on this host.
	request := pki.Request{
		Role:     pki.Broker,
		Name:     "broker",
		Lifetime: time.Until(nodes.Cert.NotAfter),
		Hosts:    slices.Clone(o.Hosts),
	}
	for _, host := range []string{"localhost", "127.0.0.1", "::1"} {
		if !slices.Contains(request.Hosts, host) {
			request.Hosts = append(request.Hosts, host)
		}
	}
	if err := dir.issue(nodes, request, brokerKeyFile, brokerCertFile); err != nil {
		return err
	}
	if err := dir.chownToBroker(); err != nil {
		return err
	}
	listen := "0.0.0.0"
	isRemote := func(host string) bool { return host != "localhost" && !net.ParseIP(host).IsLoopback() }
	if !slices.ContainsFunc(o.Hosts, isRemote) {
		listen = strings.Replace(o.Hosts[0], "localhost", "127.0.0.1", 1)
	}
	s := newSettings(initHeader)
	s.set("statedir", cmp.Or(o.StateDir, stateDir))
	s.set("broker.host", cmp.Or(o.Listen, listen))
	s.set("broker.port", strconv.Itoa(o.Port))
	s.set("broker.tls.cert", brokerCertFile)
	s.set("broker.tls.key", brokerKeyFile)
	s.set("broker.node_ca", nodeCAFile)
	s.set("broker.node_ca_key", nodeCAKeyFile)
	s.set("broker.caller_ca", callerCAFile)
	s.set("broker.admins", strings.Join(admins, ","))
	if len(auditors) > 0 {
		s.set("broker.auditors", strings.Join(auditors, ","))
	}
	return dir.write("broker.cfg", s.bytes())
}

// authority loads a CA, or creates one if its certificate does not exist.
func (f configDir) authority(role pki.Role, certFile, keyFile string) (*pki.Authority, error) {
	if f.has(certFile) {
		return pki.LoadAuthority(f.path(certFile), f.path(keyFile))
	}
	// An init that failed midway has made no operator yet. Any other key may be a fleet's only copy.
	if f.has(keyFile) && f.has(operatorKeyFile) {
		return nil, fmt.Errorf("%s is a fleet's key, but %s is missing; restore that from a backup or from the broker, "+
			"or start another fleet with --dir", f.path(keyFile), f.path(certFile))
	}
	ca, err := pki.NewAuthority(role)
	if err != nil {
		return nil, err
	}
	if err := pki.WriteKey(f.path(keyFile), ca.Key); err != nil {
		return nil, err
	}
	if err := atomicfile.Restrict(filepath.Dir(f.path(keyFile))); err != nil {
		return nil, err
	}
	return ca, f.write(certFile, pki.EncodeCertificates(ca.Cert))
}

// issue certifies the key in keyFile, generating it if needed, and writes the certificate to each
// of certFiles.
func (f configDir) issue(ca *pki.Authority, r pki.Request, keyFile string, certFiles ...string) error {
	key, err := f.key(keyFile)
	if err != nil {
		return err
	}
	r.Key = key.Public()
	cert, err := ca.Issue(r)
	if err != nil {
		return err
	}
	for _, name := range certFiles {
		err = errors.Join(err, f.write(name, pki.EncodeCertificates(cert)))
	}
	return err
}
