//go:build linux

package bench_test

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/wire/protocol"
)

const fleetFileSize = 10 << 20

func BenchmarkFileToAFleet(b *testing.B) {
	nodes, err := strconv.Atoi(cmp.Or(os.Getenv("MUSTER_FILE_NODES"), "1000"))
	fleettest.Check(b, err)
	f := writeLab(b, nodes, "--agents", "filemgr")
	f.StartBroker()
	moving, storing := bareBroadcasts(b, f)
	startNodes(b, f)

	dir := b.TempDir()
	local := filepath.Join(dir, "local")
	newContent(b, local, fleetFileSize)
	flushDisk()
	start := time.Now()
	put := f.StartMCO("file", "put", local, filepath.Join(dir, "remote"), "--all", "--json")
	slowest := make(chan time.Duration)
	go func() { slowest <- slowestCallDuring(f, put) }()
	results := put.WaitFor(time.Hour).Expect(0).Entries()
	took, call := time.Since(start), <-slowest

	// The nodes share one disk, so one that started after another had finished would fetch nothing.
	for name, result := range results {
		var reply struct{ Changed bool }
		fleettest.Check(b, json.Unmarshal(result.Data, &reply))
		if !reply.Changed {
			b.Fatalf("%s found the file in place", name)
		}
	}
	atMost(b, fmt.Sprintf("file put of 10 MiB to %d lab nodes", nodes), took, "bare NATS", moving, 2)
	compare("the same", took, "with hashes and syncs", storing)
	row(b, "the slowest call to 10 of them meanwhile", ms(call.Abs()), "", "all answered", call > 0)
	log := strings.ToLower(f.Broker.Stderr())
	overruns := strings.Count(log, "falling behind") + strings.Count(log, "slow consumer")
	row(b, "connections overrun meanwhile", strconv.Itoa(overruns), "", "none", overruns == 0)
	fmt.Printf("%-52s %8.1f MB\n", "the broker's peak memory", float64(memoryOf(b, f.Broker, "VmHWM"))/1e6)
}

// slowestCallDuring calls ten nodes each second while a process runs. The time that it returns is
// negative if a call was not ok.
func slowestCallDuring(f *fleettest.Fleet, p *fleettest.Process) (slowest time.Duration) {
	for ; p.Running(); time.Sleep(time.Second) {
		start := time.Now()
		if ping(f, "-F", "picked=yes")().Run() != nil {
			return -time.Since(start)
		}
		slowest = max(slowest, time.Since(start))
	}
	return slowest
}

// bareBroadcasts times a file's chunks on their way through bare NATS over TLS, each published once
// to as many connections as the fleet has nodes. In the first time the receivers only count the
// bytes. In the second each also hashes them, writes them to a file and syncs that once.
func bareBroadcasts(b *testing.B, f *fleettest.Fleet) (moving, storing time.Duration) {
	brokerTLS, nodeTLS := labTLS(b, f)
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoLog: true, NoSigs: true,
		TLSConfig: brokerTLS, TLSTimeout: 30, WriteDeadline: time.Minute,
	})
	fleettest.Check(b, err)
	s.Start()
	defer s.Shutdown()
	if !s.ReadyForConnections(time.Minute) {
		b.Fatal("the server did not start")
	}
	conns := make([]*nats.Conn, len(f.Names)+1)
	for i := range conns {
		conns[i], err = nats.Connect(s.ClientURL(), nats.Secure(nodeTLS), nats.Timeout(time.Minute))
		fleettest.Check(b, err)
		defer conns[i].Close()
	}
	moving = broadcast(b, conns[0], conns[1:], "moving", func() io.WriteCloser { return discarded{} })
	dir := b.TempDir()
	defer os.RemoveAll(dir)
	storing = broadcast(b, conns[0], conns[1:], "storing", func() io.WriteCloser {
		file, err := os.CreateTemp(dir, "")
		fleettest.Check(b, err)
		return synced{io.MultiWriter(sha256.New(), file), file}
	})
	return moving, storing
}

type discarded struct{}

func (discarded) Write(p []byte) (int, error) { return len(p), nil }
func (discarded) Close() error                { return nil }

type synced struct {
	io.Writer
	file *os.File
}

func (s synced) Close() error { return errors.Join(s.file.Sync(), s.file.Close()) }

// broadcast keeps two chunks for each receiver in transit.
func broadcast(
	b *testing.B, sender *nats.Conn, receivers []*nats.Conn, subject string, open func() io.WriteCloser,
) time.Duration {
	content := make([]byte, fleetFileSize)
	_, _ = rand.Read(content) // It never fails.
	chunks := slices.Collect(slices.Chunk(content, protocol.ChunkSize))
	received := make(chan error, len(chunks)*len(receivers))
	for _, nc := range receivers {
		to, left := open(), len(content)
		_, err := nc.Subscribe(subject, func(m *nats.Msg) {
			_, err := to.Write(m.Data)
			left -= len(m.Data)
			if left == 0 {
				err = errors.Join(err, to.Close())
			}
			received <- err
		})
		fleettest.Check(b, errors.Join(err, nc.Flush()))
	}
	flushDisk()
	start := time.Now()
	for step := range len(chunks) + 1 {
		if step < len(chunks) {
			fleettest.Check(b, sender.Publish(subject, chunks[step]))
		}
		for range min(step, 1) * len(receivers) {
			select {
			case err := <-received:
				fleettest.Check(b, err)
			case <-time.After(5 * time.Minute):
				b.Fatal("bare NATS lost a chunk")
			}
		}
	}
	return time.Since(start)
}
