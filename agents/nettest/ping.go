package nettest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"example.org/muster/agents"
)

type echo struct {
	Milliseconds float64 `json:"rtt"`
	Address      string  `json:"address"`
}

func ping(ctx context.Context, _ *agents.Request, p probe) (*echo, error) {
	limit, err := p.limit()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	addrs, err := net.DefaultResolver.LookupIPAddr(ctx, p.host())
	if err != nil {
		return nil, err
	}
	// The resolver puts first an address that this node has a route to.
	to := addrs[0]
	rtt, err := exchange(ctx, to)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("no answer from %s within %s", &to, limit)
	case err != nil:
		return nil, fmt.Errorf("pinging %s: %w", &to, err)
	}
	return &echo{Milliseconds: float64(rtt.Microseconds()) / 1000, Address: to.String()}, nil
}

// A family holds what differs between ICMP and ICMPv6.
type family struct {
	raw, datagram, unspecified string
	request, reply             icmp.Type
}

func familyOf(ip net.IP) family {
	if ip.To4() != nil {
		return family{"ip4:1", "udp4", "0.0.0.0", ipv4.ICMPTypeEcho, ipv4.ICMPTypeEchoReply}
	}
	return family{"ip6:58", "udp6", "::", ipv6.ICMPTypeEchoRequest, ipv6.ICMPTypeEchoReply}
}

// open returns a raw socket, and the peer's address in the form that the socket takes.
// If the daemon may not open one, it uses the unprivileged ICMP datagram socket of
// Linux and macOS.
func (f family) open(to net.IPAddr) (net.PacketConn, net.Addr, error) {
	raw, err := net.ListenPacket(f.raw, f.unspecified)
	if err == nil {
		return raw, &to, nil
	}
	if datagram, err := icmp.ListenPacket(f.datagram, f.unspecified); err == nil {
		return datagram, &net.UDPAddr{IP: to.IP, Zone: to.Zone}, nil
	}
	if errors.Is(err, os.ErrPermission) {
		err = errors.New("the daemon may not send ICMP: run it as root or an administrator, " +
			"or add its group to net.ipv4.ping_group_range")
	}
	return nil, nil, err
}

// exchange sends one echo request and waits for its reply until ctx ends.
func exchange(ctx context.Context, to net.IPAddr) (time.Duration, error) {
	f := familyOf(to.IP)
	conn, peer, err := f.open(to)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	// The reply is recognized by a random payload. The id would not do, because a raw
	// socket receives every reply on the host and a datagram socket rewrites the id.
	token := []byte(rand.Text())
	request, err := (&icmp.Message{
		Type: f.request, Body: &icmp.Echo{ID: os.Getpid() & 0xffff, Seq: 1, Data: token},
	}).Marshal(nil)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	if _, err := conn.WriteTo(request, peer); err != nil {
		return 0, err
	}
	packet := make([]byte, 1<<16) // Windows fails a read that cannot hold the packet.
	for {
		n, _, err := conn.ReadFrom(packet)
		if err != nil {
			return 0, err
		}
		m, err := icmp.ParseMessage(f.reply.Protocol(), packet[:n])
		if err != nil || m.Type != f.reply {
			continue
		}
		if body, ok := m.Body.(*icmp.Echo); ok && bytes.Equal(body.Data, token) {
			return time.Since(start), nil
		}
	}
}
