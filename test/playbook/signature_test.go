//go:build unix

package playbook_test

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// A countingAgent is an SSH agent that counts its signatures, each of which would
// be a touch of a hardware key.
type countingAgent struct {
	agent.Agent
	signatures atomic.Int32
}

func (a *countingAgent) Sign(key ssh.PublicKey, data []byte) (*ssh.Signature, error) {
	a.signatures.Add(1)
	return a.Agent.Sign(key, data)
}

func TestTheOperatorSignsOnce(t *testing.T) {
	s := newStage(t, "--security", "sshkey")
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	pem, err := os.ReadFile(filepath.Join(s.Dir, "credentials", "callers", s.User+".ssh"))
	must(err)
	key, err := ssh.ParseRawPrivateKey(pem)
	must(err)
	counter := &countingAgent{Agent: agent.NewKeyring()}
	must(counter.Add(agent.AddedKey{PrivateKey: key}))
	listener, err := net.Listen("unix", s.path("agent"))
	must(err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go agent.ServeAgent(counter, conn) //nolint:errcheck // It ends with an error when mco hangs up.
		}
	}()
	config, err := os.ReadFile(s.UserConfig(s.User))
	must(err)
	s.write(s.UserConfig(s.User), strings.ReplaceAll(string(config), "plugin.sshkey.client.private_key", "#"))
	s.start()
	s.Env = append(s.Env, "SSH_AUTH_SOCK="+s.path("agent"))

	s.MCO(s.book(`
steps:
  - {nodes: {select: "data('number').value<4"}, batch: 1, action: shell.run, inputs: {command: MARK(one)}}
  - {nodes: web, batch: 2, steps: [{action: service.restart, inputs: {service: app}}, {action: rpcutil.ping, until: pong>0}]}
`)...).Expect(0)
	s.expectMarks("one 1 2 3; restart 1 2 3 4")
	if n := counter.signatures.Load(); n != 1 {
		t.Errorf("the key signed %d times", n)
	}
}
