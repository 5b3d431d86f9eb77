//go:build integration

package trust_test

import (
	"os"
	"strings"
	"testing"

	"example.org/muster/internal/mcod/lab/labtrust"
	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/testkit/pkitest"
)

// An ssldir in Puppet's layout: a root and a signing CA, RSA keys in PKCS #1,
// certificates for both ends of TLS, and a CRL with one block for each CA.
const makeSSLDir = `
mkdir -p ssl/certs ssl/private_keys
for ca in root signing; do
	: > $ca.index
	echo 01 > $ca.number
	printf '[ca]\ndefault_ca=c\n[c]\ndatabase=%s.index\ncertificate=%s.pem\nprivate_key=%s.key\ndefault_md=sha256\ndefault_crl_days=1\ncrlnumber=%s.number\n' $ca $ca $ca $ca > $ca.cnf
done
openssl req -x509 -newkey rsa:2048 -nodes -keyout root.key -out root.pem -subj '/CN=Puppet Root CA: 01' -addext keyUsage=keyCertSign,cRLSign
openssl req -x509 -newkey rsa:2048 -nodes -keyout signing.key -out signing.pem -subj '/CN=Puppet CA: puppet' -addext keyUsage=keyCertSign,cRLSign -CA root.pem -CAkey root.key
cat signing.pem root.pem > ssl/certs/ca.pem
for name in localhost web01.lab db01.lab alice.ops bob.ops; do
	openssl genrsa -traditional -out ssl/private_keys/$name.pem 2048
	openssl req -x509 -key ssl/private_keys/$name.pem -out ssl/certs/$name.pem -subj /CN=$name -CA signing.pem -CAkey signing.key \
		-addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth -addext subjectAltName=DNS:$name
done
` + publishCRL

const publishCRL = `
(openssl ca -config root.cnf -gencrl; openssl ca -config signing.cnf -gencrl) > crl.new
mv crl.new ssl/crl.pem
`

func TestPuppetsSSLDir(t *testing.T) {
	t.Parallel()
	l := newLab(t, "x509")
	l.run("sh", "-ec", makeSSLDir).Expect(0)
	as := func(certname string) labtrust.Settings {
		return labtrust.Settings{
			"plugin.x509.ssldir":   l.path("ssl"),
			"plugin.x509.callers":  "*.ops",
			"plugin.x509.certname": certname,
		}
	}
	l.Broker = as("localhost")
	l.Broker["broker.admins"] = "alice.ops"
	l.Users = map[string]labtrust.Settings{"alice": as("alice.ops"), "bob": as("bob.ops"), "thief": as("web01.lab")}
	l.Nodes = map[string]labtrust.Settings{"web01.lab": as("web01.lab"), "db01.lab": as("db01.lab")}
	l.startBroker()
	l.startNode("web01.lab")
	l.startNode("db01.lab")
	l.mco("bob", "rpc", "rpcutil", "ping").Expect(0, "db01.lab")
	l.mco("thief", "ping").Expect(1, "refused these credentials")
	l.mco("alice", "cert", "revoke", "db01.lab").Expect(1, "issue and revoke there")

	l.run("sh", "-ec", "for name in bob.ops db01.lab; do openssl ca -config signing.cnf -revoke ssl/certs/$name.pem; done"+publishCRL).
		Expect(0)
	fleettest.Eventually(t, "the revoked node is down",
		func() bool { return strings.TrimSpace(l.mco("alice", "find").Stdout) == "web01.lab" })
	l.mco("bob", "ping").Expect(1, "refused these credentials")
}

func TestACallSignedThroughSSHAgent(t *testing.T) {
	t.Parallel()
	l := newLab(t, "sshkey")
	l.run("sh", "-ec", `
		ssh-keygen -q -t ecdsa -N '' -f id
		ssh-keygen -q -t rsa -b 2048 -N '' -f host
		echo "web01.lab $(cat host.pub)" > known_hosts
		ssh-keygen -H -f known_hosts`).Expect(0)
	delete(l.Users["alice"], "plugin.sshkey.client.private_key")
	l.Users["alice"]["plugin.sshkey.client.known_hosts"] = l.path("known_hosts")
	l.Nodes["web01.lab"]["plugin.sshkey.server.private_key"] = l.path("host")
	l.Nodes["web01.lab"]["plugin.sshkey.server.authorized_keys"] = l.path("%u.keys")
	l.startBroker()
	l.startNode("web01.lab")

	call := func() fleettest.Result {
		return l.run("ssh-agent", "sh", "-ec", `ssh-add -q id; mco rpc rpcutil ping --config "$0"`,
			l.userConfig("alice").File())
	}
	key := string(pkitest.Must(os.ReadFile(l.path("id.pub"))))
	pkitest.Write(t, l.path("alice.keys"), key)
	call().Expect(0, "web01.lab")
	pkitest.Write(t, l.path("alice.keys"), `command="/usr/bin/rsync" `+key)
	call().Expect(2, "restricted by")
	l.mco("alice", "rpc", "rpcutil", "ping").Expect(1, "SSH_AUTH_SOCK is not set")
}
