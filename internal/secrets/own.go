package secrets

import "example.org/muster/internal/config"

// ownCertificate returns the paths of the certificate and key with which this
// host proves itself to its broker.
func ownCertificate(cfg *config.Config) (cert, key setting) {
	named := func(key string) setting { return setting{value: cfg.Path(key), place: key} }
	return named("plugin.x509.certificate"), named("plugin.x509.key")
}
