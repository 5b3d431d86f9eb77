//go:build unix

package sshkey_test

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/pkitest"
	"example.org/muster/internal/testkit/securitytest"
	"example.org/muster/security/sshkey"
)

// A token stands in for an agent that holds a FIDO security key, and signs as
// OpenSSH's PROTOCOL.u2f says.
type token struct {
	agent.Agent
	private ed25519.PrivateKey
	public  ssh.PublicKey
	flags   byte
	touches atomic.Int32
	touch   func()
}

func newToken(flags byte) *token {
	k := &token{Agent: agent.NewKeyring(), private: pki.NewKey().(ed25519.PrivateKey), flags: flags, touch: func() {}}
	k.public = pkitest.Must(ssh.ParsePublicKey(ssh.Marshal(struct {
		Type        string
		Key         []byte
		Application string
	}{ssh.KeyAlgoSKED25519, k.private.Public().(ed25519.PublicKey), "ssh:"})))
	return k
}

func (k *token) List() ([]*agent.Key, error) {
	others, err := k.Agent.List()
	return append([]*agent.Key{{Format: k.public.Type(), Blob: k.public.Marshal()}}, others...), err
}

func (k *token) Sign(key ssh.PublicKey, data []byte) (*ssh.Signature, error) {
	if key.Type() != k.public.Type() {
		return k.Agent.Sign(key, data)
	}
	k.touches.Add(1)
	k.touch()
	application, digest, state := sha256.Sum256([]byte("ssh:")), sha256.Sum256(data), []byte{k.flags, 0, 0, 0, 1}
	return &ssh.Signature{
		Format: key.Type(),
		Blob:   ed25519.Sign(k.private, slices.Concat(application[:], state, digest[:])),
		Rest:   state,
	}, nil
}

func (k *token) line() string { return string(ssh.MarshalAuthorizedKey(k.public)) }

func (k *token) serve(t *testing.T) (socket string) {
	socket = filepath.Join(t.TempDir(), "s")
	listener := pkitest.Must(net.Listen("unix", socket))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = agent.ServeAgent(k, conn) // Ends with an error when the client hangs up.
			conn.Close()
		}
	}()
	return socket
}

func TestSecurityKey(t *testing.T) {
	const touched, verified = 1, 4
	for _, c := range []struct {
		flags         byte
		options, want string
	}{
		{touched, "", ""},
		{0, "", "presence"},
		{touched, "verify-required ", "did not verify its user"},
		{touched | verified, "verify-required ", ""},
	} {
		k := newToken(c.flags)
		caller := provider(sshkey.Options{User: "alice", AgentSocket: k.serve(t)})
		securitytest.Want(t, securitytest.Check(t, caller, nodeTrusting(t, c.options+k.line())), c.want)
		if n := k.touches.Load(); n != 1 {
			t.Errorf("%d touches for one signature", n)
		}
	}
}

func TestSeveralAgentKeys(t *testing.T) {
	k, second := newToken(1), pki.NewKey()
	securitytest.Want(t, k.Add(agent.AddedKey{PrivateKey: pki.NewKey()}), "")
	securitytest.Want(t, k.Add(agent.AddedKey{PrivateKey: second}), "")
	socket := k.serve(t)
	securitytest.Want(
		t,
		securitytest.Check(t, provider(sshkey.Options{User: "alice", AgentSocket: socket}),
			nodeTrusting(t, keyOf(t, second).line)),
		"",
	)
	if k.touches.Load() != 0 {
		t.Error("a touch was wanted though the agent has other keys")
	}

	chosen := pkitest.Write(t, filepath.Join(t.TempDir(), "id_sk.pub"), k.line())
	securitytest.Want(
		t,
		securitytest.Check(t, provider(sshkey.Options{User: "alice", AgentSocket: socket, PrivateKeyFile: chosen}),
			nodeTrusting(t, k.line())),
		"",
	)
}

func TestInterruptedTouch(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	k := newToken(1)
	k.touch = func() {
		cancel()
		<-t.Context().Done()
	}
	_, err := provider(sshkey.Options{User: "alice", AgentSocket: k.serve(t)}).Sign(ctx, nil)
	securitytest.Want(t, err, "context canceled")
}

func TestTheKeyThatSendKeyNamesIsTheOneLearned(t *testing.T) {
	k, second := newToken(1), pki.NewKey()
	securitytest.Want(t, k.Add(agent.AddedKey{PrivateKey: pki.NewKey()}), "")
	securitytest.Want(t, k.Add(agent.AddedKey{PrivateKey: second}), "")
	named, dir := keyOf(t, second), filepath.Join(t.TempDir(), "learned")
	client := provider(sshkey.Options{
		User: "alice", AgentSocket: k.serve(t), SendKey: true, SendKeyFile: pkitest.Write(t, named.file+".pub", named.line),
	})
	node := provider(sshkey.Options{Node: "web01", PrivateKeyFile: newKey(t).file, PublicKeyDir: dir, LearnKeys: true})
	securitytest.Want(t, securitytest.Check(t, client, node), "")
	if learned := string(pkitest.Must(os.ReadFile(filepath.Join(dir, "alice_pub.pem")))); learned != named.line+"\n" {
		t.Errorf("learned %q, want %q", learned, named.line)
	}
}
