package migrate

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/internal/config"
	"example.org/muster/internal/doctor"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/trust"
)

// refusal starts each finding about something that stops a new file from being used.
const refusal = "Muster refuses the new file until this is changed: "

// loadOptions names a new file. Of the environment, only the home folder applies to it.
func (m *migration) loadOptions(dir string, src source) config.Options {
	return config.Options{Role: src.role, File: filepath.Join(dir, src.name), Getenv: func(name string) string {
		if name == "HOME" || name == "USERPROFILE" {
			return m.Getenv(name)
		}
		return ""
	}}
}

// checkResult reports what `mcod --check` would refuse in a new file. It makes no connection.
func (m *migration) checkResult(src source) {
	cfg, err := config.Load(m.loadOptions(m.Folder, src))
	if err != nil {
		return // The conversion has reported why the file is invalid or was not written.
	}
	if slices.ContainsFunc(cfg.Settings(), func(s config.Setting) bool { return strings.HasPrefix(s.Value, "sdb://") }) {
		m.decide(src.path, 0, "the new file refers to secrets, which were not fetched, so its keys were not checked; "+
			"run `mcod --check` or `mco doctor` on it")
		return
	}
	var report doctor.Report
	report.Validate(cfg)
	for _, f := range report.Findings {
		// Policies have been checked where they came from.
		if f.Level == doctor.Problem && f.Check != "policies" {
			m.decide(src.path, 0, refusal+"%s", strings.ReplaceAll(f.Message, "\n", "; "))
		}
	}
	if src.role != config.Broker {
		return
	}
	if err := checkBrokerKeys(cfg); err != nil {
		m.decide(src.path, 0, refusal+"%s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
}

// checkBrokerKeys stands in for the broker's own check, which mco does not link.
func checkBrokerKeys(cfg *config.Config) error {
	err := trust.Require(cfg, config.BrokerTLSCert, config.BrokerTLSKey, config.BrokerNodeCA, config.X509Callers)
	if err != nil {
		return err
	}
	own, err := pki.LoadCredential(config.BrokerTLSCert.Get(cfg), config.BrokerTLSKey.Get(cfg))
	if err != nil {
		return err
	}
	if leaf := own.Pair().Leaf; len(leaf.DNSNames) == 0 && len(leaf.IPAddresses) == 0 {
		return errors.New("the broker's certificate has no subject alternative name, so no node would accept it")
	}
	if crl := config.X509CRL.Get(cfg); crl != "" {
		if _, err := pki.ReadSiteRevocations(crl); err != nil {
			return err
		}
	}
	_, err = pki.ReadCertificates(config.BrokerNodeCA.Get(cfg))
	return err
}
