package trust_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"

	"example.org/muster/internal/config"
	"example.org/muster/internal/mcod/lab/labtrust"
	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/testkit/securitytest"
	"example.org/muster/internal/trust"
	"example.org/muster/security"
)

func newLab(t *testing.T, scheme string) *labtrust.Fleet {
	return pkitest.Must(
		labtrust.Make(
			labtrust.Options{
				Dir:      t.TempDir(),
				Security: scheme,
				Users:    []string{"alice", "bob"},
				Nodes:    []string{"web01", "db01"},
			},
		),
	)
}

func configure(t *testing.T, role config.Role, layers ...map[string]string) *config.Config {
	all := map[string]string{"statedir": t.TempDir(), "plugin.nats.pool.1.host": "localhost"}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return pkitest.Must(config.Of(role, t.TempDir(), all))
}

func provider(cfg *config.Config) security.Provider {
	return pkitest.Must(trust.Provider(cfg, trust.Options{}))
}

func TestALabsSettingsPassTheSuite(t *testing.T) {
	for _, scheme := range []string{"x509", "psk", "sshkey"} {
		t.Run(scheme, func(t *testing.T) {
			securitytest.Run(t, func(t *testing.T) securitytest.Fleet {
				lab := newLab(t, scheme)
				node := func(name string) security.Provider {
					return provider(configure(t, config.Node, lab.Nodes[name], map[string]string{"identity": name}))
				}
				f := securitytest.Fleet{
					Alice: provider(
						configure(t, config.Client, lab.Users["alice"]),
					),
					Bob: provider(configure(t, config.Client, lab.Users["bob"])),
					Web: node("web01"),
					DB:  node("db01"),
				}
				if f.Alice.Name() != lab.Callers["alice"] || f.Alice.Scheme() != scheme {
					t.Errorf("alice is %s under %s, but the lab's policy is for %s",
						f.Alice.Name(), f.Alice.Scheme(), lab.Callers["alice"])
				}
				return f
			})
		})
	}
}

func TestAClientVerifiesCallers(t *testing.T) {
	for scheme, others := range map[string]string{"x509": "plugin.x509.caller_ca", "sshkey": "plugin.sshkey.server.authorized_keys", "psk": ""} {
		t.Run(scheme, func(t *testing.T) {
			lab := newLab(t, scheme)
			bob := provider(configure(t, config.Client, lab.Users["bob"]))
			impostor := provider(configure(t, config.Client, newLab(t, scheme).Users["alice"]))
			for _, wantOfBob := range []string{"", others} {
				delete(lab.Users["alice"], wantOfBob)
				cfg := configure(t, config.Client, lab.Users["alice"])
				callers := pkitest.Must(trust.Callers(provider(cfg)))
				securitytest.Want(t, securitytest.Check(t, provider(cfg), callers), "")
				securitytest.Want(t, securitytest.Check(t, bob, callers), wantOfBob)
				if securitytest.Check(t, impostor, callers) == nil {
					t.Error("accepted another fleet's alice")
				}
			}
		})
	}
}

func TestWhenAnEndpointUsesTLS(t *testing.T) {
	const pool = "plugin.nats.pool.1."
	x509 := newLab(t, "x509").Users["alice"]
	psk := map[string]string{"securityprovider": "psk", pool + "user": "ops", pool + "password": "pw"}
	for name, c := range map[string]struct {
		base, more map[string]string
		tls        bool
		name       string
	}{
		"x509":                    {x509, nil, true, "alice"},
		"x509, turned off":        {x509, map[string]string{pool + "ssl": "false"}, false, ""},
		"x509 with a login":       {x509, map[string]string{pool + "user": "ops"}, true, "ops"},
		"password on loopback":    {psk, nil, false, "ops"},
		"password over a network": {psk, map[string]string{pool + "host": "broker.example.com"}, true, "ops"},
		"a CA":                    {psk, map[string]string{pool + "ssl.ca": x509["plugin.x509.node_ca"]}, true, "ops"},
	} {
		e := pkitest.Must(trust.Endpoints(configure(t, config.Client, c.base, c.more)))[0]
		if (e.TLS != nil) != c.tls || e.Name != c.name {
			t.Errorf("%s: TLS %v as %q, want %v as %q", name, e.TLS != nil, e.Name, c.tls, c.name)
		}
	}
}

func TestASitesCRLAppliesToTheBroker(t *testing.T) {
	root := pkitest.SiteCert(t, nil, "Root CA", true, pki.NewKey())
	ca := pkitest.SiteCert(t, &root, "Issuing CA", true, pki.NewKey())
	broker := pkitest.SiteCert(t, &ca, "localhost", false, pki.NewKey())
	crl := filepath.Join(t.TempDir(), "crl.pem")
	e := pkitest.Must(trust.Endpoints(configure(t, config.Client, map[string]string{
		"securityprovider": "psk", "plugin.nats.pool.1.ssl.ca": root.CertFile, "plugin.x509.crl": crl,
	})))[0]
	state := tls.ConnectionState{PeerCertificates: []*x509.Certificate{broker.Cert, ca.Cert}}
	securitytest.Want(t, e.TLS.VerifyConnection(state), "crl.pem")
	for _, step := range []struct {
		list []byte
		want string
	}{{ca.SiteCRL(), ""}, {ca.SiteCRL(broker), "revoked"}, {root.SiteCRL(ca), "revoked"}} {
		pkitest.Write(t, crl, step.list)
		securitytest.Want(t, e.TLS.VerifyConnection(state), step.want)
	}
}

func TestTheWarningStartsThirtyDaysBeforeExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		cfg := configure(t, config.Client, newLab(t, "x509").Users["bob"])
		for _, step := range []struct {
			wait time.Duration
			want string
		}{{(3650 - 31) * day, ""}, {2 * day, "expires on"}, {30 * day, "expired on"}} {
			time.Sleep(step.wait)
			var got string
			pkitest.Must(trust.Provider(cfg, trust.Options{Warn: func(s string) { got += s }}))
			if !strings.Contains(got, step.want) || step.want == "" && got != "" {
				t.Errorf("warned %q, want %q", got, step.want)
			}
		}
	})
}

func TestMissingSettingsAreNamed(t *testing.T) {
	for want, settings := range map[string]map[string]string{
		"plugin.x509.node_ca is not set":       nil,
		"plugin.psk is not set":                {"securityprovider": "psk"},
		"plugin.psk: the shared key":           {"securityprovider": "psk", "plugin.psk": "changemeplease"},
		"plugin.ssl_client_private is not set": {"securityprovider": "ssl"},
		filepath.Join("certs", "desk.pem"):     {"plugin.x509.ssldir": t.TempDir(), "identity": "Desk"},
	} {
		_, err := trust.Provider(configure(t, config.Client, settings), trust.Options{})
		securitytest.Want(t, err, want)
	}
}

func TestANodeRefusesAKeyThatCanBeGuessed(t *testing.T) {
	for key, want := range map[string]string{"fifteen-letters": "shorter than 16", "sixteen-letters!": ""} {
		settings := map[string]string{"securityprovider": "psk", "plugin.psk": key}
		_, err := trust.Provider(configure(t, config.Node, settings), trust.Options{})
		securitytest.Want(t, err, want)
	}
}

func TestAMisspeltSSHDConfigIsRefused(t *testing.T) {
	key := pkitest.Write(t, filepath.Join(t.TempDir(), "host_key"), pkitest.Must(pki.EncodeKey(pki.NewKey())))
	for file, want := range map[string]string{"sshd_confg": "must be a file, or none", "none": ""} {
		settings := map[string]string{
			"securityprovider": "sshkey", "plugin.sshkey.server.private_key": key,
			"plugin.sshkey.server.sshd_config": file,
		}
		_, err := trust.Provider(configure(t, config.Node, settings), trust.Options{})
		securitytest.Want(t, err, want)
	}
}

func TestSendKeyAsAPath(t *testing.T) {
	private, learned := pki.NewKey(), filepath.Join(t.TempDir(), "learned")
	key := pkitest.Write(t, filepath.Join(t.TempDir(), "host_key"), pkitest.Must(pki.EncodeKey(private)))
	public := ssh.MarshalAuthorizedKey(pkitest.Must(ssh.NewPublicKey(private.Public())))
	settings := map[string]string{
		"securityprovider": "sshkey", "identity": "web01",
		"plugin.sshkey.server.send_key": pkitest.Write(t, key+".pub", public),
		// MCollective passes over this without a publickey_dir.
		"plugin.sshkey.server.learn_public_keys": "1",
		"plugin.sshkey.client.publickey_dir":     learned, "plugin.sshkey.client.learn_public_keys": "1",
	}
	node, client := provider(configure(t, config.Node, settings)), provider(configure(t, config.Client, settings))
	securitytest.Want(t, securitytest.Check(t, node, client), "")
	if got := pkitest.Must(os.ReadFile(filepath.Join(learned, "web01_pub.pem"))); !bytes.Equal(got, public) {
		t.Errorf("the client learned %q, want %q", got, public)
	}

	settings["plugin.sshkey.server.send_key"], settings["plugin.sshkey.server.private_key"] = "ture", key
	_, err := trust.Provider(configure(t, config.Node, settings), trust.Options{})
	securitytest.Want(t, err, "send_key must be true, false or the file of a public key")
}
