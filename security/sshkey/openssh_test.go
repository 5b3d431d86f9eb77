//go:build integration && unix

package sshkey_test

import (
	"bufio"
	"bytes"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/testkit/securitytest"
	"example.org/muster/security"
	"example.org/muster/security/sshkey"
)

// openssh runs the real programs in a directory, with an agent of their own.
type openssh struct {
	t           *testing.T
	dir, socket string
}

func newOpenSSH(t *testing.T) openssh {
	o := openssh{t: t, dir: pkitest.Must(os.MkdirTemp("", "ssh"))} // A socket's path must be short.
	o.socket = o.path("agent")
	agent := exec.CommandContext(t.Context(), "ssh-agent", "-D", "-a", o.socket)
	announcement := pkitest.Must(agent.StdoutPipe())
	if err := agent.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = agent.Wait() // It was killed.
		os.RemoveAll(o.dir)
	})
	pkitest.Must(bufio.NewReader(announcement).ReadString('\n'))
	return o
}

func (o openssh) path(name string) string { return filepath.Join(o.dir, name) }
func (o openssh) read(name string) string { return string(pkitest.Must(os.ReadFile(o.path(name)))) }

func (o openssh) run(stdin string, args ...string) {
	o.t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Env = o.dir, strings.NewReader(stdin), append(os.Environ(), "SSH_AUTH_SOCK="+o.socket)
	if out, err := cmd.CombinedOutput(); err != nil {
		o.t.Fatalf("%v: %v\n%s", args, err, out)
	}
}

func (o openssh) keygen(name, kind string, more ...string) {
	o.run("", append([]string{"ssh-keygen", "-q", "-t", kind, "-N", "", "-f", name}, more...)...)
}

func TestSuiteThroughSSHAgent(t *testing.T) {
	for kind, options := range map[string][]string{"ed25519": nil, "ecdsa": {"-b", "384"}, "rsa": {"-b", "2048", "-m", "PEM"}} {
		t.Run(kind, func(t *testing.T) {
			securitytest.Run(t, func(t *testing.T) securitytest.Fleet {
				o := newOpenSSH(t)
				for _, name := range []string{"alice", "web01"} {
					o.keygen(name, kind, options...)
				}
				for _, name := range []string{"bob", "db01", "ca"} {
					o.keygen(name, "ed25519")
				}
				o.run("", "ssh-add", "alice")
				o.run("", "ssh-keygen", "-s", "ca", "-h", "-I", "db", "-n", "db01", "-V", "-5m:+1h", "db01.pub")
				hosts := pkitest.Write(t, o.path("known_hosts"),
					"web01 "+o.read("web01.pub")+"@cert-authority db* "+o.read("ca.pub"))
				o.run("", "ssh-keygen", "-H", "-f", hosts)
				if strings.Contains(o.read("known_hosts"), "web01 ") {
					t.Fatal("the host's name was not hashed")
				}
				node := func(name string) security.Provider {
					return provider(
						sshkey.Options{Node: name, PrivateKeyFile: o.path(name), AuthorizedKeys: o.path("%u.pub")},
					)
				}
				return securitytest.Fleet{
					Alice: provider(sshkey.Options{User: "alice", AgentSocket: o.socket, KnownHosts: hosts}),
					Bob:   provider(sshkey.Options{User: "bob", PrivateKeyFile: o.path("bob"), KnownHosts: hosts}),
					Web:   node("web01"), DB: node("db01"),
				}
			})
		})
	}
}

func TestACertificateInSSHAgent(t *testing.T) {
	for want, options := range map[string][]string{
		"":              {"-n", "alice"},
		"principal":     nil,
		"force-command": {"-n", "alice", "-O", "force-command=/bin/true"},
		"SHA-1":         {"-n", "alice", "-t", "ssh-rsa"},
	} {
		o := newOpenSSH(t)
		o.keygen("ca", "rsa", "-b", "2048")
		o.keygen("id", "ed25519")
		o.run("", append(append([]string{"ssh-keygen", "-s", "ca", "-I", "alice"}, options...), "id.pub")...)
		o.run("", "ssh-add", "id")
		caller := provider(sshkey.Options{User: "alice", AgentSocket: o.socket})
		securitytest.Want(t, securitytest.Check(t, caller, nodeTrusting(t, "cert-authority "+o.read("ca.pub"))), want)
	}
}

func TestAnEncryptedKeyFile(t *testing.T) {
	o := newOpenSSH(t)
	o.keygen("id", "ed25519")
	o.run("", "ssh-add", "id")
	o.run("", "ssh-keygen", "-p", "-a", "2", "-P", "", "-N", "open sesame", "-f", "id")
	node, asked := nodeTrusting(t, o.read("id.pub")), 0
	caller := provider(
		sshkey.Options{
			User:           "alice",
			PrivateKeyFile: o.path("id"),
			AgentSocket:    o.socket,
			Passphrase: func(string) ([]byte, error) {
				asked++
				return []byte("open sesame"), nil
			},
		},
	)
	securitytest.Want(t, securitytest.Check(t, caller, node), "")
	if asked != 0 {
		t.Error("asked for the passphrase of a key that the agent holds")
	}
	o.run("", "ssh-add", "-D")
	securitytest.Want(t, securitytest.Check(t, caller, node), "")
	if asked != 1 {
		t.Errorf("asked %d times once the agent was empty, want 1", asked)
	}
	_, err := provider(sshkey.Options{User: "alice", AgentSocket: o.socket}).Sign(t.Context(), nil)
	securitytest.Want(t, err, "add one with ssh-add")
}

func TestSSHKeygenVerifiesASignature(t *testing.T) {
	o, k := newOpenSSH(t), newKey(t)
	var proof struct {
		Signer    [32]byte
		Signature []byte
	}
	if err := ssh.Unmarshal(securitytest.Sign(t, alice(k), []byte("hello")).Value, &proof); err != nil {
		t.Fatal(err)
	}
	armoured := pem.EncodeToMemory(
		&pem.Block{Type: "SSH SIGNATURE", Bytes: bytes.Join([][]byte{[]byte("SSHSIG"), ssh.Marshal(struct {
			Version                   uint32
			Key                       []byte
			Namespace, Reserved, Hash string
			Signature                 []byte
		}{1, k.PublicKey().Marshal(), "muster-caller", "", "sha512", proof.Signature})}, nil)},
	)
	o.run("sshkey=alice\x00hello", "ssh-keygen", "-Y", "verify", "-I", "alice", "-n", "muster-caller",
		"-f", pkitest.Write(t, o.path("signers"), "alice "+k.line+"\n"), "-s", pkitest.Write(t, o.path("sig"), armoured))
}

func TestFingerprintsAreThoseOfSSHKeygen(t *testing.T) {
	o := newOpenSSH(t)
	o.keygen("ca", "ed25519")
	o.keygen("id", "ecdsa")
	printed := pkitest.Must(exec.Command("ssh-keygen", "-l", "-f", o.path("id.pub")).Output())
	o.run("", "ssh-keygen", "-q", "-s", "ca", "-I", "alice", "-n", "alice", "id.pub")
	alice := pkitest.Must(sshkey.New(sshkey.Options{
		User: "alice", PrivateKeyFile: o.path("id"), AuthorizedKeys: o.path("ca.pub"),
	}))
	pkitest.Write(t, o.path("keys/alice"), `cert-authority `+o.read("ca.pub"))
	node := pkitest.Must(sshkey.New(sshkey.Options{
		Node: "web1", PrivateKeyFile: o.path("ca"), AuthorizedKeys: o.path("keys/%u"),
	}))
	got, err := node.(security.KeyVerifier).VerifyKey(alice.Name(), nil, securitytest.Sign(t, alice, nil))
	if want := strings.Fields(string(printed))[1]; err != nil || got != want {
		t.Errorf("a certificate's signature gave %q, %v, and its key is %s", got, err, want)
	}
}
