//go:build legacy

package legacy

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"math/big"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.org/muster/internal/pki"
	"example.org/muster/internal/testkit/fleettest"
)

type middleware struct {
	*daemon
	port, tlsPort string
}

func (m *middleware) restart() {
	m.stop()
	m.start()
	awaitPort(m.t, m.port)
}

func startActiveMQ(t *testing.T) *middleware {
	const home = "/usr/share/activemq"
	m := &middleware{port: freePort(t)}
	m.daemon = start(t, nil, "java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dactivemq.home="+home, "-Dactivemq.base="+t.TempDir(),
		"-jar", home+"/bin/activemq.jar", "start", "broker:(stomp://127.0.0.1:"+m.port+")?persistent=false&useJmx=false")
	awaitPort(t, m.port)
	return m
}

func startRedis(t *testing.T) *middleware {
	m := &middleware{port: freePort(t)}
	m.daemon = start(t, nil, "redis-server", "--bind", "127.0.0.1", "--port", m.port, "--save", "")
	awaitPort(t, m.port)
	return m
}

// startRabbitMQ sets up what the Puppet module does: a virtual host, a login, and
// two exchanges for each collective. Its TLS port wants the certificate "peer".
func startRabbitMQ(t *testing.T, keys string, collectives ...string) *middleware {
	dir, epmdPort := t.TempDir(), freePort(t)
	m := &middleware{port: freePort(t), tlsPort: freePort(t)}
	const exchange = `{"name": %q, "type": %q, "vhost": "/mcollective", "durable": true, "auto_delete": false, "arguments": {}}`
	exchanges := []string{fmt.Sprintf(exchange, "mcollective_reply", "direct")}
	for _, c := range collectives {
		exchanges = append(exchanges, fmt.Sprintf(exchange, c+"_broadcast", "topic"), fmt.Sprintf(exchange, c+"_directed", "direct"))
	}
	definitions := write(t, filepath.Join(dir, "definitions.json"), `{
		"vhosts": [{"name": "/mcollective"}],
		"users": [{"name": "mcollective", "password": "test:only", "tags": ""}],
		"permissions": [{"user": "mcollective", "vhost": "/mcollective", "configure": ".*", "write": ".*", "read": ".*"}],
		"exchanges": [`+strings.Join(exchanges, ",")+`]}`)
	settings := write(t, filepath.Join(dir, "rabbitmq.conf"), fmt.Sprintf(`listeners.tcp = none
stomp.listeners.tcp.1 = 127.0.0.1:%s
stomp.listeners.ssl.1 = 127.0.0.1:%s
ssl_options.cacertfile = %[3]s/ca.pem
ssl_options.certfile = %[3]s/peer.pem
ssl_options.keyfile = %[3]s/peer.key
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = true
load_definitions = %s
`, m.port, m.tlsPort, keys, definitions))

	// With a name on its command line and an epmd of its own, it opens nothing
	// beyond loopback and leaves nothing running.
	start(t, nil, "epmd", "-address", "127.0.0.1", "-port", epmdPort)
	awaitPort(t, epmdPort)
	m.daemon = start(t, []string{
		"HOME=" + dir, "RUNNING_UNDER_SYSTEMD=true", "ERL_EPMD_PORT=" + epmdPort, "ERL_EPMD_ADDRESS=127.0.0.1",
		"ERL_FLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none",
		"RABBITMQ_NODENAME=muster@localhost", "RABBITMQ_CONFIG_FILE=" + settings, "RABBITMQ_CONF_ENV_FILE=" + filepath.Join(dir, "none"),
		"RABBITMQ_MNESIA_BASE=" + filepath.Join(dir, "data"), "RABBITMQ_LOG_BASE=" + dir, "RABBITMQ_LOGS=-",
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + write(t, filepath.Join(dir, "plugins"), "[rabbitmq_stomp].\n"),
	}, "/usr/lib/rabbitmq/bin/rabbitmq-server", "-sname", "muster@localhost")
	eventually(t, patience, func() error { return holds(read(m.log), "Server startup complete") })
	return m
}

// stompSettings lists ports of loopback as a pool.
func stompSettings(connector string, ports ...string) string {
	text := fmt.Sprintf("connector = %s\nplugin.%[1]s.pool.size = %d\nplugin.%[1]s.max_reconnect_delay = 1\nplugin.%[1]s.vhost = /mcollective\n", connector, len(ports))
	for i, port := range ports {
		text += fmt.Sprintf("%[1]s.host = 127.0.0.1\n%[1]s.port = %[2]s\n%[1]s.user = mcollective\n%[1]s.password = test:only\n",
			fmt.Sprintf("plugin.%s.pool.%d", connector, i+1), port)
	}
	return text
}

// makeKeys returns a folder with NAME.pem and NAME.key for a CA, for what it has
// issued (peer, server and clients/alice), and for stranger, a CA of its own.
func makeKeys(t *testing.T) string {
	dir := t.TempDir()
	var ca *x509.Certificate
	var caKey *rsa.PrivateKey
	for i, name := range []string{"ca", "peer", "server", "clients/alice", "stranger"} {
		key, err := rsa.GenerateKey(rand.Reader, 2048)
		fleettest.Check(t, err)
		cert := &x509.Certificate{
			SerialNumber: big.NewInt(int64(i + 1)), Subject: pkix.Name{CommonName: filepath.Base(name)}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
			NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), BasicConstraintsValid: true,
		}
		if name == "ca" || name == "stranger" {
			cert.IsCA, cert.KeyUsage, ca, caKey = true, x509.KeyUsageCertSign, cert, key
		}
		cert.Raw, err = x509.CreateCertificate(rand.Reader, cert, ca, key.Public(), caKey)
		fleettest.Check(t, err)
		write(t, filepath.Join(dir, name+".pem"), string(pki.EncodeCertificates(cert)))
		fleettest.Check(t, pki.WriteKey(filepath.Join(dir, name+".key"), key))
	}
	return dir
}

const pskSettings = "securityprovider = psk\nplugin.psk = a key for these tests\n"

func sslSettings(keys string) string {
	return fmt.Sprintf(`securityprovider = ssl
plugin.ssl_server_public = %[1]s/server.pem
plugin.ssl_server_private = %[1]s/server.key
plugin.ssl_client_cert_dir = %[1]s/clients
plugin.ssl_client_public = %[1]s/clients/alice.pem
plugin.ssl_client_private = %[1]s/clients/alice.key
`, keys)
}

func redisSettings(server *middleware) string {
	return "connector = redis\nplugin.redis.host = 127.0.0.1\nplugin.redis.port = " + server.port + "\n"
}
