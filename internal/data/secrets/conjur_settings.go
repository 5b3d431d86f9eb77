package secrets

import (
	"cmp"
	"encoding/base64"
	"errors"
	"io/fs"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
)

// A conjurHost holds the machine's own Conjur settings, from conjur.conf or the Windows
// registry.
type conjurHost struct {
	place       string
	URL         string `yaml:"appliance_url"`
	Account     string `yaml:"account"`
	CertFile    string `yaml:"cert_file"`
	Certificate string `yaml:"ssl_certificate"`
	Netrc       string `yaml:"netrc_path"`
	Version     string `yaml:"version"`
}

func (h conjurHost) setting(value string) setting { return setting{value: value, place: h.place} }

// A storedLogin is one entry of a netrc file or of Credential Manager.
type storedLogin struct{ target, login, key string }

// openConjur takes each setting from the profile, else from the environment,
// else from the machine's own Conjur settings.
func openConjur(p *profile) *conjur {
	var host conjurHost
	if conf := first(p.setting(p.keys.ConfFile()), p.variable("CONJURRC")); conf.given() {
		host = readConjurConf(p, conf.value, true)
	} else {
		host = systemConjurHost(p)
	}
	address := p.require("URL", p.setting(p.keys.URL()), p.variable("CONJUR_APPLIANCE_URL"), host.setting(host.URL))
	if address.place == host.place && host.Version == "4" {
		p.problem("%s asks for version 4 of Conjur's API, and only version 5 is supported", host.place)
	}
	c := &conjur{
		server:  newServer(p, address, conjurRoots(p, host)),
		session: p.session,
		account: p.require("account", p.setting(p.keys.Account()), p.variable("CONJUR_ACCOUNT"),
			host.setting(host.Account)).value,
	}
	c.explain = explainConjur
	c.findIdentity(p, host)
	return c
}

func conjurRoots(p *profile, host conjurHost) setting {
	if file := first(p.setting(p.keys.CAFile()), p.variable("CONJUR_CERT_FILE")); file.given() {
		return p.content(file)
	}
	if inline := p.variable("CONJUR_SSL_CERTIFICATE"); inline.given() {
		return inline
	}
	return first(p.content(host.setting(host.CertFile)), host.setting(host.Certificate))
}

// readConjurConf reads a conjur.conf, which need exist only if it was named.
func readConjurConf(p *profile, path string, named bool) conjurHost {
	host := conjurHost{place: path}
	text, err := textfile.Read(path)
	if err != nil && (named || !errors.Is(err, fs.ErrNotExist)) {
		p.problem("%v", err)
	}
	if yaml.Unmarshal(text, &host) != nil {
		// The library would quote the text, and this may be the identity file.
		p.problem("%s is not a YAML map of Conjur's settings", path)
	}
	for _, file := range []*string{&host.CertFile, &host.Netrc} {
		if *file != "" && !filepath.IsAbs(*file) {
			*file = filepath.Join(filepath.Dir(path), *file)
		}
	}
	return host
}

// findIdentity chooses the credentials to log in with, from the first source that has
// any.
func (c *conjur) findIdentity(p *profile, host conjurHost) {
	login, key := p.setting(p.keys.Login()), p.credential(p.keys.APIKey(), p.keys.APIKeyFile())
	if !key.given() && c.isFor(p.variable("CONJUR_APPLIANCE_URL")) {
		if access := first(p.content(p.variable("CONJUR_AUTHN_TOKEN_FILE")),
			p.variable("CONJUR_AUTHN_TOKEN")); access.given() {
			c.accessToken = base64.StdEncoding.EncodeToString([]byte(access.value))
			c.login = "the token from " + access.place
			return
		}
		login, key = first(login, p.variable("CONJUR_AUTHN_LOGIN")), first(key, p.variable("CONJUR_AUTHN_API_KEY"))
	}
	if key.given() {
		c.login, c.apiKey = p.require("login", login).value, key.value
		return
	}

	var stored []storedLogin
	var place string
	if netrc := first(p.setting(p.keys.IdentityFile()), p.variable("CONJUR_NETRC_PATH"),
		host.setting(host.Netrc)); netrc.given() {
		stored, place = readNetrc(p, netrc.value)
	} else {
		stored, place = systemConjurLogins(p)
	}
	for _, entry := range stored {
		if entry.isFor(c.base) && entry.login != "" && entry.key != "" &&
			(!login.given() || entry.login == login.value) {
			c.login, c.apiKey = entry.login, entry.key
			return
		}
	}

	c.login = cmp.Or(login.value, "host/"+config.Identity.Get(p.cfg))
	c.enrolment = openEnrolment(p, c)
	if c.enrolment == nil {
		entry := setting{place: "an entry for the URL in " + place}
		p.require("login", login, entry)
		p.problem("no API key in %s, and no %s to enrol with", first(key, entry).place,
			p.keys.HostFactoryTokenFile().Name())
	}
}
