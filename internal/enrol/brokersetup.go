package enrol

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
)

const (
	brokerSetupVersion = 1
	// BrokerSetupFile is the file, in the administrator's directory, that [InitAdmin] writes
	// for the first broker.
	BrokerSetupFile = "broker.setup"

	adminHeader = "# Written by mco init."
)

// A brokerSetup is all that a fleet's first broker needs. It holds no key that can call.
type brokerSetup struct {
	Version int      `json:"version"`
	Hosts   []string `json:"hosts"`
	Port    int      `json:"port"`
	Admin   string   `json:"admin"`
	// NodeCA, NodeCAKey and CallerCA are PEM.
	NodeCA    string `json:"node_ca"`
	NodeCAKey string `json:"node_ca_key"`
	CallerCA  string `json:"caller_ca"`
}

// InitAdmin creates a fleet in o.Dir on its administrator's machine: the caller CA, the first
// operator and a [BrokerSetupFile] for [InitFromSetup]. If Dir already holds that fleet, it changes
// nothing and returns false. It is safe to run again after a failure.
func InitAdmin(o BrokerOptions, operator string) (made bool, err error) {
	if err := errors.Join(o.check(), pki.CheckName(operator)); err != nil {
		return false, err
	}
	dir := configDir(o.Dir)
	switch {
	case dir.has("broker.cfg"):
		return false, fmt.Errorf("%s holds a broker; run this on the administrator's own machine", dir)
	case dir.startsWith("client.cfg", adminHeader):
		return false, dir.checkBroker(o.Address())
	case dir.has("client.cfg"), (dir.has(nodeCAFile) || dir.has(BrokerSetupFile)) && !dir.has(callerCAKeyFile):
		return false, fmt.Errorf("%s already holds a configuration that mco init did not write; "+
			"move it away, or choose another with --dir", dir)
	}
	nodes, err := dir.setupAuthority()
	if err != nil {
		return false, err
	}
	if err := dir.make(); err != nil {
		return false, err
	}
	callers, err := dir.authority(pki.Caller, callerCAFile, callerCAKeyFile)
	if err != nil {
		return false, err
	}
	key, err := pki.EncodeKey(nodes.Key)
	if err != nil {
		return false, err
	}
	setup := brokerSetup{
		Version: brokerSetupVersion, Hosts: o.Hosts, Port: o.Port, Admin: operator,
		NodeCA: string(pki.EncodeCertificates(nodes.Cert)), NodeCAKey: string(key),
		CallerCA: string(pki.EncodeCertificates(callers.Cert)),
	}
	text, err := json.MarshalIndent(setup, "", "  ")
	if err != nil {
		return false, err
	}
	if err := atomicfile.WritePrivate(dir.path(BrokerSetupFile), append(text, '\n')); err != nil {
		return false, err
	}
	if err := dir.writeNew(nodeCAFile, []byte(setup.NodeCA)); err != nil {
		return false, err
	}
	return true, dir.writeAdmin(adminHeader, callers, operator, o.Address())
}

// setupAuthority returns the node CA of the directory's [BrokerSetupFile], or a new one if the
// directory has no node CA. It never replaces one, because a broker may already use it.
func (f configDir) setupAuthority() (*pki.Authority, error) {
	if !f.has(BrokerSetupFile) {
		if f.has(nodeCAFile) {
			return nil, fmt.Errorf("%s holds a fleet's keys, but no client.cfg; restore that or %s from a backup, "+
				"or start another fleet with --dir", f, BrokerSetupFile)
		}
		return pki.NewAuthority(pki.Node)
	}
	text, err := textfile.Read(f.path(BrokerSetupFile))
	if err != nil {
		return nil, err
	}
	_, nodes, err := parseBrokerSetup(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path(BrokerSetupFile), err)
	}
	return nodes, nil
}

// checkBroker returns an error unless the directory's client.cfg lists the broker.
func (f configDir) checkBroker(address string) error {
	cfg, err := config.Load(config.Options{Role: config.Client, File: f.path("client.cfg")})
	if err != nil {
		return err
	}
	if brokers := brokersOf(cfg); !slices.Contains(brokers, address) {
		return fmt.Errorf("%s already holds the fleet of %s; for another fleet, choose a directory with --dir",
			f, strings.Join(brokers, ", "))
	}
	return nil
}

// InitFromSetup writes a first broker's files from the text of a [BrokerSetupFile], which gives
// the hosts and the port in place of o. It returns the broker's address. If o.Dir already holds
// that fleet's broker, it changes nothing and made is false.
func InitFromSetup(text []byte, o BrokerOptions) (address string, made bool, err error) {
	setup, nodes, err := parseBrokerSetup(text)
	if err != nil {
		return "", false, err
	}
	o.Hosts, o.Port = setup.Hosts, setup.Port
	if err := o.check(); err != nil {
		return "", false, err
	}
	dir := configDir(o.Dir)
	if dir.has("admin") {
		return "", false, fmt.Errorf("%s holds keys that can call, which do not belong on a broker; "+
			"move it away, or choose another directory with --dir", dir.path("admin"))
	}
	if dir.has(nodeCAFile) || dir.has("broker.cfg") {
		cas, err := pki.ReadCertificates(dir.path(nodeCAFile))
		if err != nil || !slices.ContainsFunc(cas, nodes.Cert.Equal) {
			return "", false, fmt.Errorf("%s belongs to another fleet; move it away, or choose another with --dir", dir)
		}
	}
	if dir.has("broker.cfg") {
		return o.Address(), false, nil
	}
	if err := dir.make(); err != nil {
		return "", false, err
	}
	err = errors.Join(
		dir.writeNew(nodeCAFile, []byte(setup.NodeCA)),
		dir.writeNew(callerCAFile, []byte(setup.CallerCA)),
		pki.WriteKey(dir.path(nodeCAKeyFile), nodes.Key),
	)
	if err != nil {
		return "", false, err
	}
	return o.Address(), true, o.write(nodes, dir.stateDir("-broker"), []string{setup.Admin}, nil)
}

// parseBrokerSetup also returns the node CA. Its errors never quote the text, which holds a key.
func parseBrokerSetup(text []byte) (setup brokerSetup, nodes *pki.Authority, err error) {
	malformed := errors.New("this is not the " + BrokerSetupFile + " that mco init wrote, or it is cut short")
	if json.Unmarshal(text, &setup) != nil || setup.Version < 1 {
		return setup, nil, malformed
	}
	if setup.Version > brokerSetupVersion {
		return setup, nil, fmt.Errorf("a later release wrote this %s (version %d); upgrade mcod",
			BrokerSetupFile, setup.Version)
	}
	certs, certErr := pki.ParseCertificates([]byte(setup.NodeCA))
	key, keyErr := pki.ParseKey([]byte(setup.NodeCAKey))
	_, callerErr := pki.ParseCertificates([]byte(setup.CallerCA))
	if errors.Join(certErr, keyErr, callerErr, pki.CheckName(setup.Admin)) != nil ||
		!pki.SameKey(key.Public(), certs[0].PublicKey) {
		return setup, nil, malformed
	}
	return setup, &pki.Authority{Cert: certs[0], Key: key}, nil
}
