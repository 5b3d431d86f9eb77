package sshkey_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/testkit/securitytest"
	"example.org/muster/security"
	"example.org/muster/security/sshkey"
)

type key struct {
	ssh.Signer
	file string
	line string // The public key, with no line end.
}

func keyOf(t *testing.T, private crypto.Signer) key {
	k := key{Signer: pkitest.Must(ssh.NewSignerFromSigner(private))}
	k.file = pkitest.Write(t, filepath.Join(t.TempDir(), "id"),
		pem.EncodeToMemory(pkitest.Must(ssh.MarshalPrivateKey(private, ""))))
	k.line = strings.TrimSpace(string(ssh.MarshalAuthorizedKey(k.PublicKey())))
	return k
}

func newKey(t *testing.T) key { return keyOf(t, pki.NewKey()) }

// certify returns a new key with a certificate from ca beside it.
func certify(t *testing.T, ca key, cert ssh.Certificate) key {
	k := newKey(t)
	cert.Key = k.PublicKey()
	if cert.ValidBefore == 0 {
		cert.ValidBefore = ssh.CertTimeInfinity
	}
	if err := cert.SignCert(rand.Reader, ca); err != nil {
		t.Fatal(err)
	}
	pkitest.Write(t, k.file+"-cert.pub", ssh.MarshalAuthorizedKey(&cert))
	return k
}

func provider(opts sshkey.Options) security.Provider {
	if opts.Node == "" && opts.KnownHosts == "" && opts.PublicKeyDir == "" {
		opts.KnownHosts = os.DevNull
	}
	return pkitest.Must(sshkey.New(opts))
}

// nodeTrusting returns a node on which alice's authorized_keys holds text.
func nodeTrusting(t *testing.T, text string) security.Provider {
	dir := t.TempDir()
	pkitest.Write(t, filepath.Join(dir, "alice"), text)
	return provider(
		sshkey.Options{Node: "web01", PrivateKeyFile: newKey(t).file, AuthorizedKeys: filepath.Join(dir, "%u")},
	)
}

func alice(k key) security.Provider {
	return provider(sshkey.Options{User: "alice", PrivateKeyFile: k.file})
}

func TestSuite(t *testing.T) {
	for kind, generate := range map[string]func() crypto.Signer{
		"ed25519": pki.NewKey,
		"ecdsa":   func() crypto.Signer { return pkitest.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) },
		"rsa":     func() crypto.Signer { return pkitest.Must(rsa.GenerateKey(rand.Reader, 2048)) },
	} {
		t.Run(kind, func(t *testing.T) {
			securitytest.Run(t, func(t *testing.T) securitytest.Fleet {
				dir := t.TempDir()
				web, db := keyOf(t, generate()), newKey(t)
				hosts := pkitest.Write(t, filepath.Join(dir, "known_hosts"), "web01 "+web.line+"\ndb01 "+db.line+"\n")
				caller := func(name string, k key) security.Provider {
					pkitest.Write(t, filepath.Join(dir, "users", name), k.line)
					return provider(sshkey.Options{User: name, PrivateKeyFile: k.file, KnownHosts: hosts})
				}
				users := filepath.Join(dir, "users", "%u")
				return securitytest.Fleet{
					Alice: caller("alice", keyOf(t, generate())), Bob: caller("bob", newKey(t)),
					Web: provider(sshkey.Options{Node: "web01", PrivateKeyFile: web.file, AuthorizedKeys: users}),
					DB:  provider(sshkey.Options{Node: "db01", PrivateKeyFile: db.file, AuthorizedKeys: users}),
				}
			})
		})
	}
}

func TestSuiteWithCertificates(t *testing.T) {
	securitytest.Run(t, func(t *testing.T) securitytest.Fleet {
		ca, dir := newKey(t), t.TempDir()
		hosts := pkitest.Write(t, filepath.Join(dir, "known_hosts"), "@cert-authority * "+ca.line)
		users := pkitest.Write(t, filepath.Join(dir, "authorized_keys"), "cert-authority "+ca.line)
		caller := func(name string) security.Provider {
			k := certify(t, ca, ssh.Certificate{CertType: ssh.UserCert, ValidPrincipals: []string{name}})
			return provider(sshkey.Options{User: name, PrivateKeyFile: k.file, KnownHosts: hosts})
		}
		node := func(name string) security.Provider {
			k := certify(t, ca, ssh.Certificate{CertType: ssh.HostCert, ValidPrincipals: []string{name}})
			return provider(sshkey.Options{Node: name, PrivateKeyFile: k.file, AuthorizedKeys: users})
		}
		return securitytest.Fleet{Alice: caller("alice"), Bob: caller("bob"), Web: node("web01"), DB: node("db01")}
	})
}

func TestAuthorizedKeys(t *testing.T) {
	k := newKey(t)
	for text, want := range map[string]string{
		"\ufeff# keys\r\n\r\nnot a key\r\n  KEY a comment\r\n": "",
		`restrict,no-pty,environment="A=b c" KEY`:              "",
		`expiry-time="29990101" KEY`:                           "",
		`command="/bin/backup" KEY` + "\nKEY":                  "",
		`expiry-time="200101011200Z" KEY`:                      "has passed",
		`expiry-time="soon" KEY`:                               "not a time",
		`command="/bin/backup" KEY`:                            `alice:1: a key restricted by "command"`,
		`no-pty,FROM="10.0.0.1" KEY`:                           `restricted by "from"`,
		`new-option KEY`:                                       `restricted by "new-option"`,
		`cert-authority KEY`:                                   "not among those of alice",
		`# KEY`:                                                "not among those of alice",
	} {
		t.Run(text, func(t *testing.T) {
			securitytest.Want(t,
				securitytest.Check(t, alice(k), nodeTrusting(t, strings.ReplaceAll(text, "KEY", k.line))), want)
		})
	}
}

func TestInOneFileForAllUsersAKeyIsOnlyItsOwners(t *testing.T) {
	k := newKey(t)
	path := pkitest.Write(t, filepath.Join(t.TempDir(), "keys"), k.line+" alice@laptop\n")
	node := provider(sshkey.Options{Node: "web01", PrivateKeyFile: newKey(t).file, AuthorizedKeys: path})
	securitytest.Want(t, securitytest.Check(t, alice(k), node), "")
	securitytest.Want(t,
		securitytest.Check(t, provider(sshkey.Options{User: "root", PrivateKeyFile: k.file}), node),
		"comment must name root")

	securitytest.Want(t, os.Chmod(path, 0o666), "")
	securitytest.Want(t, securitytest.Check(t, alice(k), node), "anyone may write to it")
}

func TestUserCertificates(t *testing.T) {
	ca := newKey(t)
	for name, c := range map[string]struct {
		options string
		change  func(*ssh.Certificate)
		want    string
	}{
		"mapped principal":   {`,principals="dev,ops"`, func(c *ssh.Certificate) { c.ValidPrincipals = []string{"ops"} }, ""},
		"unmapped principal": {`,principals="ops"`, func(*ssh.Certificate) {}, "principal"},
		"another user":       {"", func(c *ssh.Certificate) { c.ValidPrincipals = []string{"bob"} }, "principal"},
		"a host's":           {"", func(c *ssh.Certificate) { c.CertType = ssh.HostCert }, "cannot stand for each other"},
		"expired":            {"", func(c *ssh.Certificate) { c.ValidBefore = uint64(time.Now().Unix() - 1) }, "expired"},
		"forced command":     {"", func(c *ssh.Certificate) { c.CriticalOptions = map[string]string{"force-command": "x"} }, "force-command"},
		"source address":     {"", func(c *ssh.Certificate) { c.CriticalOptions = map[string]string{"source-address": "::1"} }, "source-address"},
		"restricted CA":      {`,from="10.0.0.1"`, func(*ssh.Certificate) {}, "restricted"},
	} {
		t.Run(name, func(t *testing.T) {
			cert := ssh.Certificate{CertType: ssh.UserCert, ValidPrincipals: []string{"alice"}}
			c.change(&cert)
			securitytest.Want(
				t,
				securitytest.Check(t, alice(certify(t, ca, cert)),
					nodeTrusting(t, "cert-authority"+c.options+" "+ca.line)),
				c.want,
			)
		})
	}
}

func TestKnownHosts(t *testing.T) {
	ca := newKey(t)
	k := certify(t, ca, ssh.Certificate{CertType: ssh.HostCert, ValidPrincipals: []string{"web01.example.com"}})
	node := provider(sshkey.Options{Node: "web01.example.com", PrivateKeyFile: k.file})
	expand := strings.NewReplacer("KEY", k.line, "CA", ca.line, "OTHER", newKey(t).line, "HASHED",
		knownhosts.HashHostname("web01.example.com"))
	for text, want := range map[string]string{
		"\ufeffjunk\r\nWEB01.example.com,10.0.0.1\tKEY added by a script\r\n": "",
		"HASHED KEY":                           "",
		"web0?.* KEY":                          "",
		"@cert-authority *.example.com CA":     "",
		"@cert-authority *.example.org CA":     "lacks the host key",
		"* CA":                                 "HAS CHANGED",
		"*.example.com,!web01.* KEY":           "lacks the host key",
		"[web01.example.com]:2222 KEY":         "lacks the host key",
		"db01.example.com KEY":                 "lacks the host key",
		"# web01.example.com KEY":              "lacks the host key",
		"HASHED OTHER":                         "HAS CHANGED",
		"HASHED KEY\n@revoked * KEY":           "revoked",
		"@cert-authority * CA\n@revoked * CA":  "revoked",
		"@cert-authority * CA\n@revoked * KEY": "revoked",
	} {
		t.Run(text, func(t *testing.T) {
			hosts := pkitest.Write(t, filepath.Join(t.TempDir(), "known_hosts"), expand.Replace(text))
			securitytest.Want(t,
				securitytest.Check(t, node, provider(sshkey.Options{User: "alice", KnownHosts: hosts})), want)
		})
	}
	_, err := sshkey.New(
		sshkey.Options{
			User:       "alice",
			KnownHosts: pkitest.Write(t, filepath.Join(t.TempDir(), "hosts"), "\n@revoked "+k.line),
		},
	)
	securitytest.Want(t, err, "hosts:2: expected @revoked")
}

func TestLearning(t *testing.T) {
	for side, ends := range map[string][2]sshkey.Options{
		"on a node":   {{User: "peer"}, {Node: "web01"}},
		"on a client": {{Node: "peer"}, {User: "alice"}},
	} {
		t.Run(side, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "learned")
			stored := filepath.Join(dir, "peer_pub.pem")
			var warnings string
			sender := func(k key, send bool) security.Provider {
				opts := ends[0]
				opts.PrivateKeyFile, opts.SendKey = k.file, send
				return provider(opts)
			}
			receiver := func(learn, overwrite bool) security.Provider {
				opts := ends[1]
				opts.PrivateKeyFile, opts.PublicKeyDir, opts.LearnKeys, opts.OverwriteKeys = newKey(
					t,
				).file, dir, learn, overwrite
				warnings, opts.Warn = "", func(s string) { warnings += s }
				return provider(opts)
			}
			expect := func(err error, reason, line, warning string) {
				t.Helper()
				securitytest.Want(t, err, reason)
				text, _ := os.ReadFile(stored)
				if strings.TrimSpace(string(text)) != line || !strings.Contains(warnings, warning) {
					t.Errorf("stored %q and warned %q, want %q and %q", text, warnings, line, warning)
				}
			}
			first, second := newKey(t), newKey(t)
			sends := sender(first, true)

			expect(securitytest.Check(t, sends, receiver(false, true)), "peer_pub.pem", "", "")
			expect(securitytest.Check(t, sender(first, false), receiver(true, false)), "peer_pub.pem", "", "")
			expect(
				receiver(true, false).Verify(sends.Name(), []byte("other"), securitytest.Sign(t, sends, []byte("signed"))),
				"peer_pub.pem",
				"",
				"",
			)
			expect(securitytest.Check(t, sends, receiver(true, false)), "", first.line, "learned")
			expect(securitytest.Check(t, sender(first, false), receiver(false, false)), "", first.line, "")
			expect(securitytest.Check(t, sender(second, true), receiver(true, false)), "HAS CHANGED", first.line,
				"HAS CHANGED")
			expect(securitytest.Check(t, sender(second, true), receiver(true, true)), "", second.line, "HAS CHANGED")

			restricted := `command="x" ` + first.line
			pkitest.Write(t, stored, restricted)
			expect(securitytest.Check(t, sends, receiver(true, true)), "restricted", restricted, "")
		})
	}
}

func TestThePassphraseIsAskedOnceAndOnlyToSign(t *testing.T) {
	private := pki.NewKey()
	k := keyOf(t, private)
	pkitest.Write(t, k.file,
		pem.EncodeToMemory(pkitest.Must(ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte("right")))))
	answers := []string{"wrong", "right", "unasked"}
	caller := provider(sshkey.Options{User: "alice", PrivateKeyFile: k.file, Passphrase: func(string) ([]byte, error) {
		answer := answers[0]
		answers = answers[1:]
		return []byte(answer), nil
	}})
	if len(answers) != 3 {
		t.Fatal("asked before anything was signed")
	}
	_, err := caller.Sign(t.Context(), nil)
	securitytest.Want(t, err, "password incorrect")
	for range 2 {
		securitytest.Want(t, securitytest.Check(t, caller, nodeTrusting(t, k.line)), "")
	}
	if len(answers) != 1 {
		t.Errorf("%d answers are left, want 1", len(answers))
	}
	_, err = alice(k).Sign(t.Context(), nil)
	securitytest.Want(t, err, "add it to ssh-agent")
}

func FuzzVerify(f *testing.F) {
	dir := f.TempDir()
	private := pki.NewKey()
	file := pkitest.Write(f, filepath.Join(dir, "id"), pkitest.Must(pki.EncodeKey(private)))
	pkitest.Write(f, filepath.Join(dir, "alice_pub.pem"),
		ssh.MarshalAuthorizedKey(pkitest.Must(ssh.NewPublicKey(private.Public()))))
	node := provider(sshkey.Options{Node: "web01", PrivateKeyFile: file, PublicKeyDir: dir})
	seed := pkitest.Must(
		provider(sshkey.Options{User: "alice", PrivateKeyFile: file, SendKey: true}).Sign(f.Context(), []byte("signed")),
	)
	f.Add(seed.Credential, seed.Value)
	f.Fuzz(func(t *testing.T, credential, value []byte) {
		if node.Verify(
			"sshkey=alice", []byte("never signed"), security.Signature{Credential: credential, Value: value},
		) == nil {
			t.Fatal("accepted")
		}
	})
}
