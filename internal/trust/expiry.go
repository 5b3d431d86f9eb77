package trust

import (
	"fmt"
	"slices"
	"time"

	"example.org/muster/internal/config"
	"example.org/muster/internal/pki"
)

// ExpiryWarning is how long before a caller's certificate expires that mco warns.
const ExpiryWarning = 30 * 24 * time.Hour

// warnOfExpiry warns about a client's certificates that expire soon. It skips one that
// cannot be read, because the code that needs it reports that.
func warnOfExpiry(cfg *config.Config, warn func(string)) {
	var files []string
	for _, member := range config.NATSPool.Members(cfg) {
		if file, _ := CertFile(cfg, member); file != "" && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	for _, file := range files {
		certs, err := pki.ReadCertificates(file)
		if err != nil || time.Until(certs[0].NotAfter) > ExpiryWarning {
			continue
		}
		tense, remedy := "expires", "ask an administrator for a new one (mco cert issue)"
		if time.Now().After(certs[0].NotAfter) {
			tense = "expired"
		}
		if cfg.IsSet(config.X509CallerCAKey) {
			remedy = "renew it with `mco cert renew`"
		}
		date := certs[0].NotAfter.Local().Format("2006-01-02 15:04")
		warn(fmt.Sprintf("your certificate %s %s on %s; %s", file, tense, date, remedy))
	}
}
