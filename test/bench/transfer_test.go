//go:build linux

package bench_test

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.org/muster/internal/testkit/fleettest"
)

// bareTransfer returns the median time to send new content to as many receivers as the fleet has
// nodes, over TLS connections that are already open. Each receiver hashes the content, writes it to
// a new file, syncs that once and answers with a byte.
func bareTransfer(b *testing.B, f *fleettest.Fleet, size, rounds int) time.Duration {
	return bareTransferOver(b, f, nil, size, rounds)
}

// bareTransferOver is bareTransfer through a link, unless that is nil.
func bareTransferOver(b *testing.B, f *fleettest.Fleet, link *fleettest.Link, size, rounds int) time.Duration {
	listener, node := listenTLS(b, f)
	defer listener.Close()
	address := listener.Addr().String()
	if link != nil {
		address = fmt.Sprint("127.0.0.1:", link.Forward(address))
	}
	senders, receivers := make([]net.Conn, len(f.Names)), make([]net.Conn, len(f.Names))
	for i := range f.Names {
		var dialing errgroup.Group
		dialing.Go(func() (err error) {
			receivers[i], err = tls.Dial("tcp", address, node)
			return err
		})
		sender, err := listener.Accept()
		fleettest.Check(b, err)
		fleettest.Check(b, errors.Join(sender.(*tls.Conn).Handshake(), dialing.Wait()))
		senders[i] = sender
		defer sender.Close()
		defer receivers[i].Close()
	}
	times, content, dir := make([]time.Duration, rounds), make([]byte, size), b.TempDir()
	for round := range times {
		_, _ = rand.Read(content) // It never fails.
		digest := sha256.Sum256(content)
		flushDisk()
		var group errgroup.Group
		start := time.Now()
		for i := range senders {
			group.Go(func() error { return sendContent(senders[i], content) })
			group.Go(func() error {
				err := receiveContent(receivers[i], dir, size, digest)
				if err != nil {
					receivers[i].Close() // This ends the sender's wait.
				}
				return err
			})
		}
		fleettest.Check(b, group.Wait())
		times[round] = time.Since(start)
	}
	return median(times)
}

func sendContent(conn net.Conn, content []byte) error {
	if _, err := conn.Write(content); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 1))
	return err
}

func receiveContent(conn net.Conn, dir string, size int, digest [sha256.Size]byte) error {
	file, err := os.CreateTemp(dir, "")
	if err != nil {
		return err
	}
	defer file.Close()
	sum := sha256.New()
	if _, err := io.CopyN(io.MultiWriter(sum, file), conn, int64(size)); err != nil {
		return err
	}
	if [sha256.Size]byte(sum.Sum(nil)) != digest {
		return errors.New("the content does not match its digest")
	}
	if err := file.Sync(); err != nil {
		return err
	}
	_, err = conn.Write([]byte{0})
	return err
}
