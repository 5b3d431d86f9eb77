//go:build linux

package bench_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.org/muster/client"
	"example.org/muster/internal/config"
	"example.org/muster/internal/testkit/fleettest"
)

// startLab runs a fleet as the floor does: the broker in one process and the
// nodes in another, or in several where they would have too many files open.
func startLab(b *testing.B, nodes int, flags ...string) (f *fleettest.Fleet, emptyBroker int64) {
	f = writeLab(b, nodes, flags...)
	f.StartBroker()
	f.AwaitOnline()
	emptyBroker = memoryOf(b, f.Broker, private)
	startNodes(b, f)
	return f, emptyBroker
}

// writeLab gives each node 200 facts, some 10 KB, and ten of the nodes picked=yes.
func writeLab(b *testing.B, nodes int, flags ...string) *fleettest.Fleet {
	f := fleettest.New(b, append([]string{"--nodes", fmt.Sprint(nodes)}, flags...)...)
	const ownFacts = 14
	for i, name := range f.Names {
		lines := []string{fmt.Sprintf("picked: %q", map[bool]string{true: "yes", false: "no"}[i%(nodes/10) == 0])}
		for n := ownFacts; n < 200; n++ {
			lines = append(lines, fmt.Sprintf("site_fact_number_%03d: value %03d of node %010d", n, n, i))
		}
		f.Append(f.NodeFile(name, "facts.yaml"), lines...)
	}
	return f
}

// startNodes returns the ids of the processes that run the nodes.
func startNodes(b *testing.B, f *fleettest.Fleet, flags ...string) (pids []int) {
	const perProcess = 5000
	shards := (len(f.Names) + perProcess - 1) / perProcess
	for i := 1; i <= shards; i++ {
		cmd := f.Command("mcod", "lab", "--dir", f.Dir, "--shard", fmt.Sprintf("%d/%d", i, shards))
		cmd.Args = append(cmd.Args, flags...)
		startUntilEOF(b, cmd)
		pids = append(pids, cmd.Process.Pid)
	}
	flushDisk()
	return pids
}

func BenchmarkLab(b *testing.B) {
	var pickAmong100 time.Duration
	for _, size := range []struct {
		nodes int
		limit float64
	}{{100, 4}, {1000, 2}, {10000, 2}} {
		b.Run(fmt.Sprint(size.nodes), func(b *testing.B) {
			baseline := floor(b, size.nodes)
			f, emptyBroker := startLab(b, size.nodes, userFlags(operators())...)
			work := fmt.Sprintf("%d lab nodes", size.nodes)
			first := firstCalls(b, f)
			later := sample(b, ping(f))
			atMost(b, work, later, "floor", baseline, size.limit)
			compare(work+", the fleet's first call", first[0], "a later one", later)
			atMost(b, work+", an operator's first call", median(first), "a later one", later, 1.5)
			switch size.nodes {
			case 100:
				pickAmong100 = sample(b, ping(f, "-F", "picked=yes"))
			case 1000:
				recordCost(b, f)
			default:
				brokerMemory(b, f, emptyBroker)
				if pickAmong100 > 0 {
					took := sample(b, ping(f, "-F", "picked=yes"))
					atMost(b, "a fact filter that picks 10 of 10000", took, "10 of 100", pickAmong100, 3)
				}
				streaming(b, f)
			}
		})
	}
}

// brokerMemory reports how much private memory the broker has gained since it
// was empty. It must be called straight after calls to the whole fleet.
func brokerMemory(b *testing.B, f *fleettest.Fleet, empty int64) {
	perNode := float64(memoryOf(b, f.Broker, private)-empty) / float64(len(f.Names)) / 1e3
	row(b, "the broker in use, for each node with 200 facts", fmt.Sprintf("%.1f KB", perNode), "", "at most 100 KB", perNode <= 100)
}

// recordCost compares calls with and without a job record, through the Go API.
func recordCost(b *testing.B, f *fleettest.Fleet) {
	c := f.Client()
	times := map[bool][]time.Duration{}
	for i := range 62 {
		// The broker briefly holds the replies to a call that has no record, in case the record arrives late.
		time.Sleep(200 * time.Millisecond)
		req := client.Request{Agent: "rpcutil", Action: "ping", NoRecord: i%2 == 0}
		summary, err := c.Call(b.Context(), req, client.Observer{})
		fleettest.Check(b, err)
		times[req.NoRecord] = append(times[req.NoRecord], summary.Elapsed)
	}
	atMost(b, "1000 lab nodes, with a job record (Go API)", median(times[false]), "without", median(times[true]), 1.1)
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

func streaming(b *testing.B, f *fleettest.Fleet) {
	var printed counter
	cmd := f.Command("mco", "rpc", "rpcutil", "inventory", "--json", "--timeout", "120")
	cmd.Stdout = &printed
	peak := float64(peakRSS(b, cmd)) / 1e6
	row(b, fmt.Sprintf("mco streaming %d replies of %.1f KB", len(f.Names), float64(printed)/float64(len(f.Names))/1e3),
		fmt.Sprintf("%.1f MB", peak), "", "at most 100 MB", peak <= 100)
}

func findAll(f *fleettest.Fleet) *exec.Cmd {
	return f.Command("mco", "find", "--connection-timeout", "60")
}

// listenTLS listens on loopback for mutual TLS, with the lab's certificates and Go's defaults. It
// also returns the configuration with which a node connects.
func listenTLS(b *testing.B, f *fleettest.Fleet) (net.Listener, *tls.Config) {
	broker, node := labTLS(b, f)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", broker)
	fleettest.Check(b, err)
	return listener, node
}

// labTLS returns the configurations of the two ends of mutual TLS.
func labTLS(b *testing.B, f *fleettest.Fleet) (broker, node *tls.Config) {
	load := func(role config.Role, file string, cert, key config.Path) []tls.Certificate {
		cfg, err := config.Load(config.Options{Role: role, File: file})
		fleettest.Check(b, err)
		pair, err := tls.LoadX509KeyPair(cert.Get(cfg), key.Get(cfg))
		fleettest.Check(b, err)
		return []tls.Certificate{pair}
	}
	cfg, err := config.Load(config.Options{Role: config.Broker, File: f.BrokerConfig()})
	fleettest.Check(b, err)
	pem, err := os.ReadFile(config.BrokerNodeCA.Get(cfg))
	fleettest.Check(b, err)
	ca := x509.NewCertPool()
	ca.AppendCertsFromPEM(pem)
	node = &tls.Config{RootCAs: ca, Certificates: load(config.Node, f.NodeFile(f.Names[0], "server.cfg"), config.X509Cert, config.X509Key)}
	broker = &tls.Config{
		ClientCAs: ca, ClientAuth: tls.RequireAndVerifyClientCert, Certificates: load(config.Broker, f.BrokerConfig(), config.BrokerTLSCert, config.BrokerTLSKey),
	}
	return broker, node
}

// handshakes times one mutual TLS handshake for each node.
func handshakes(b *testing.B, f *fleettest.Fleet) time.Duration {
	listener, node := listenTLS(b, f)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func(conn net.Conn) {
				defer conn.Close()
				_, _ = conn.Write([]byte{0}) // A failure shows at the other end.
			}(conn)
		}
	}()

	var group errgroup.Group
	group.SetLimit(32)
	start := time.Now()
	for range f.Names {
		group.Go(func() error {
			conn, err := tls.Dial("tcp", listener.Addr().String(), node)
			if err != nil {
				return err
			}
			defer conn.Close()
			_, err = conn.Read(make([]byte, 1))
			return err
		})
	}
	fleettest.Check(b, group.Wait())
	return time.Since(start)
}
