package sshkey_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/testkit/securitytest"
	"example.org/muster/security/sshkey"
)

func TestRevokedKeysAsUsersSaveThem(t *testing.T) {
	k, dir := newKey(t), t.TempDir()
	pkitest.Write(t, filepath.Join(dir, "alice"), k.line)
	revoked := filepath.Join(dir, "revoked")
	node := provider(sshkey.Options{
		Node: "web01", PrivateKeyFile: newKey(t).file, AuthorizedKeys: filepath.Join(dir, "%u"), RevokedKeys: revoked,
	})
	securitytest.Want(t, securitytest.Check(t, alice(k), node), "every key is refused")
	expand := strings.NewReplacer("KEY", k.line, "OTHER", newKey(t).line)
	for text, want := range map[string]string{
		"":                                "",
		"OTHER\n# KEY\n":                  "",
		"\ufeff# lost\r\n\r\n  KEY a\r\n": "is revoked",
		"OTHER\rKEY\r":                    "is revoked",
		"OTHER bob@laptopKEY alice":       "is revoked",
		"no-pty KEY":                      "is revoked",
		"OTHER\nSHA256:abc\n":             "line 2 is not a public key",
	} {
		pkitest.Write(t, revoked, expand.Replace(text))
		securitytest.Want(t, securitytest.Check(t, alice(k), node), want)
	}
}

func TestTheRevokedKeysOfSSHDApply(t *testing.T) {
	k, dir := newKey(t), t.TempDir()
	pkitest.Write(t, filepath.Join(dir, "alice"), k.line)
	revoked := pkitest.Write(t, filepath.Join(dir, "lost keys"), k.line)
	pkitest.Write(t, filepath.Join(dir, "sshd_config.d", "site.conf"), `RevokedKeys "`+revoked+`"`)
	config := filepath.Join(dir, "sshd_config")
	node := provider(sshkey.Options{
		Node: "web01", PrivateKeyFile: newKey(t).file, AuthorizedKeys: filepath.Join(dir, "%u"), SSHDConfig: config,
	})
	securitytest.Want(t, securitytest.Check(t, alice(k), node), "")
	for text, want := range map[string]string{
		"#RevokedKeys 'FILE'\nRevokedKeys none\nInclude absent/*": "",
		"\trevokedkeys = \"FILE\" # lost\r\n":                     "is revoked",
		"Match User alice\n  RevokedKeys 'FILE'":                  "is revoked",
		"Include absent sshd_config.d/*.conf":                     "is revoked",
		"RevokedKeys 'FILE.absent'":                               "every key is refused",
		"Include sshd_config":                                     "nested too deeply",
	} {
		pkitest.Write(t, config, strings.ReplaceAll(text, "FILE", revoked))
		securitytest.Want(t, securitytest.Check(t, alice(k), node), want)
	}
}

func TestARevokedKeyIsNotLearned(t *testing.T) {
	k, dir := newKey(t), t.TempDir()
	revoked := pkitest.Write(t, filepath.Join(dir, "revoked"), k.line)
	node := provider(sshkey.Options{Node: "web01", PrivateKeyFile: k.file, SendKey: true})
	client := provider(sshkey.Options{User: "alice", PublicKeyDir: dir, LearnKeys: true, RevokedKeys: revoked})
	securitytest.Want(t, securitytest.Check(t, node, client), "web01_pub.pem")
	if _, err := os.Stat(filepath.Join(dir, "web01_pub.pem")); err == nil {
		t.Error("the key was stored")
	}
}
