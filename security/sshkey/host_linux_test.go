//go:build integration

package sshkey_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/testkit/securitytest"
	"example.org/muster/security/sshkey"
)

const aliceUID, bobUID = 61001, 61002

// inMountNamespace runs the test again in a mount namespace of its own. It returns true
// in that second run.
func inMountNamespace(t *testing.T) bool {
	const variable = "MUSTER_TEST_MOUNT_NAMESPACE"
	if os.Getenv(variable) != "" {
		return true
	}
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run", "^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS} // Go also makes the mounts private.
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

// mountOver hides a file of the system behind a new one, and returns the new one's path.
func mountOver(t *testing.T, system, text string) string {
	own := pkitest.Write(t, filepath.Join(t.TempDir(), "file"), text)
	securitytest.Want(t, syscall.Mount(own, system, "", syscall.MS_BIND, ""), "")
	t.Cleanup(func() { securitytest.Want(t, syscall.Unmount(system, 0), "") })
	return own
}

// newHome gives alice an account, and a home with k in its authorized_keys.
func newHome(t *testing.T, k key) (home string) {
	home = filepath.Join(t.TempDir(), "alice")
	file := pkitest.Write(t, filepath.Join(home, ".ssh", "authorized_keys"), k.line)
	for _, path := range []string{home, filepath.Dir(file), file} {
		securitytest.Want(t, os.Chown(path, aliceUID, aliceUID), "")
	}
	mountOver(t, "/etc/passwd", fmt.Sprintf("alice:x:%d:%[1]d::%s:/bin/sh\n", aliceUID, home))
	return home
}

func TestStrictModes(t *testing.T) {
	if !inMountNamespace(t) {
		return
	}
	k := newKey(t)
	node := provider(sshkey.Options{Node: "web01", PrivateKeyFile: newKey(t).file})
	mountOver(t, "/etc/shadow", "")
	for command, want := range map[string]string{
		"true":                                     "",
		"chown -R 0 .":                             "",
		"chmod 777 ..":                             "", // The check stops at the home.
		"chmod g+w .ssh/authorized_keys":           "a group may write to it",
		"chmod g+w .ssh":                           "a group may write to",
		"chmod 777 .":                              "anyone may write to",
		"chown 0 . && chmod 1777 .":                "anyone may write to",
		"chown 61002 .ssh/authorized_keys":         "belongs to another user",
		"chown 61002 .":                            "belongs to another user",
		"mv .ssh keys && ln -s keys .ssh":          "",
		"rm .ssh/* && mkfifo .ssh/authorized_keys": "not a regular file",
		"mv .ssh ../keys && ln -s ../keys .ssh && chown 61002 ..": "belongs to another user",
		"mv .ssh ../keys && ln -s ../keys .ssh && chmod g+w .":    "a group may write to",
	} {
		t.Run(command, func(t *testing.T) {
			cmd := exec.Command("sh", "-c", command)
			cmd.Dir = newHome(t, k)
			securitytest.Want(t, cmd.Run(), "")
			securitytest.Want(t, securitytest.Check(t, alice(k), node), want)
		})
	}
}

func TestOthersMayNotOwnTheKeysOfAFolder(t *testing.T) {
	k, dir := newKey(t), t.TempDir()
	file := pkitest.Write(t, filepath.Join(dir, "alice_pub.pem"), k.line)
	node := provider(sshkey.Options{Node: "web01", PrivateKeyFile: newKey(t).file, PublicKeyDir: dir})
	securitytest.Want(t, securitytest.Check(t, alice(k), node), "")
	securitytest.Want(t, os.Chmod(dir, 0o775), "")
	securitytest.Want(t, securitytest.Check(t, alice(k), node), "a group may write to "+dir)
	securitytest.Want(t, os.Chown(file, bobUID, bobUID), "")
	securitytest.Want(t, securitytest.Check(t, alice(k), node), "belongs to another user")
}

func TestLockedAndExpiredAccounts(t *testing.T) {
	if !inMountNamespace(t) {
		return
	}
	k := newKey(t)
	newHome(t, k)
	shadow := mountOver(t, "/etc/shadow", "")
	for _, c := range []struct{ password, expiry, usePAM, want string }{
		{"$6$salt$hash", "", "no", ""},
		{"*", "99999", "no", ""},
		{"!", "", "yes", ""},
		{"!", "", "no", "is locked"},
		{"!$6$salt$hash", "", "yes", "is locked"},
		{"*", "1", "yes", "has expired"},
		{"*", "0", "no", "has expired"},
	} {
		line := fmt.Sprintf("alicea:!x:::::::\nalice:%s:19000:0:99999:7::%s:\n", c.password, c.expiry)
		securitytest.Want(t, os.WriteFile(shadow, []byte(line), 0o600), "")
		config := pkitest.Write(t, filepath.Join(t.TempDir(), "sshd_config"), "UsePAM "+c.usePAM)
		node := provider(sshkey.Options{Node: "web01", PrivateKeyFile: newKey(t).file, SSHDConfig: config})
		securitytest.Want(t, securitytest.Check(t, alice(k), node), c.want)
	}
}

// Each KRL is made by ssh-keygen, and its -Q must agree with the node.
func TestKRLsOfSSHKeygen(t *testing.T) {
	o := openssh{t: t, dir: t.TempDir()}
	for _, name := range []string{"alice", "other", "ca", "web01"} {
		o.keygen(name, "ed25519")
	}
	o.run("", "ssh-keygen", "-s", "ca", "-I", "alice@laptop", "-n", "alice", "-z", "1005", "alice.pub")
	caller := provider(sshkey.Options{User: "alice", PrivateKeyFile: o.path("alice")})
	node := provider(sshkey.Options{
		Node: "web01", PrivateKeyFile: o.path("web01"), RevokedKeys: o.path("krl"),
		AuthorizedKeys: pkitest.Write(t, o.path("authorized"), "cert-authority "+o.read("ca.pub")),
	})
	for _, c := range []struct{ authority, specification, want string }{
		{"ca.pub", "", ""},
		{"ca.pub", "key: " + o.read("other.pub"), ""},
		{"ca.pub", "key: " + o.read("alice.pub"), "is revoked"},
		{"ca.pub", "key: " + o.read("ca.pub"), "is revoked"},
		{"ca.pub", "sha1: " + o.read("alice.pub"), "is revoked"},
		{"ca.pub", "sha256: " + o.read("alice.pub"), "is revoked"},
		{"ca.pub", o.read("alice-cert.pub"), "is revoked"},
		{"ca.pub", "serial: 1-1004\nserial: 1006-9000", ""},
		{"ca.pub", "serial: 1-1005", "is revoked"},
		{"ca.pub", "serial: 1001\nserial: 1003\nserial: 1005\nserial: 1009", "is revoked"},
		{"ca.pub", "serial: 1001\nserial: 1003\nserial: 1006\nserial: 1009", ""},
		{"other.pub", "serial: 1005\nid: alice@laptop", ""},
		{"ca.pub", "id: alice@laptop", "is revoked"},
		{"none", "id: alice@laptop", "is revoked"},
	} {
		pkitest.Write(t, o.path("specification"), c.specification+"\n")
		o.run("", "ssh-keygen", "-k", "-f", "krl", "-s", c.authority, "specification")
		query := exec.Command("ssh-keygen", "-Q", "-f", o.path("krl"), o.path("alice-cert.pub"))
		if revoked := query.Run() != nil; revoked != (c.want != "") {
			t.Errorf("ssh-keygen -Q disagrees about %q", c.specification)
		}
		securitytest.Want(t, securitytest.Check(t, caller, node), c.want)
	}
}
