package firewall

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// maxComment is the longest comment, in bytes, that nft can read back.
const maxComment = 128

// The values of a rule's direction, verdict and protocol.
const (
	inbound, outbound = "in", "out"
	allow, drop       = "allow", "drop"

	tcp, udp, icmp, anyProtocol = "tcp", "udp", "icmp", "any"
)

// A match describes the traffic that a rule applies to. No two rules of a node have the
// same match.
type match struct {
	Direction string `json:"direction"`
	Protocol  string `json:"protocol"`
	// Ports are the destination ports. The zero value is all of them.
	Ports ports `json:"ports"`
	// Host is the other end. The zero value is anywhere, in both families.
	Host netip.Prefix `json:"host"`
}

type rule struct {
	match
	Verdict string `json:"verdict"`
	Comment string `json:"comment"`
}

// blockRule returns the rule that drops all traffic from one address.
func blockRule(addr netip.Addr) rule {
	return rule{
		match:   match{Direction: inbound, Protocol: anyProtocol, Host: netip.PrefixFrom(addr, addr.BitLen())},
		Verdict: drop,
	}
}

// isBlock reports whether r drops all traffic of a single address. A block
// has no exceptions: it comes before every other rule, and stops replies too.
func (r rule) isBlock() bool {
	return r.Verdict == drop && r.Protocol == anyProtocol && r.Host.IsSingleIP()
}

// String returns the rule in words, without its comment.
func (r rule) String() string {
	words := []string{r.Verdict, r.Direction, r.Protocol}
	if r.Ports != (ports{}) {
		words = append(words, r.Ports.String())
	}
	side, host := "from", "anywhere"
	if r.Direction == outbound {
		side = "to"
	}
	if r.Host.IsValid() {
		host = r.Host.String()
	}
	return strings.Join(append(words, side, host), " ")
}

func (r rule) validate() error {
	switch {
	case r.Direction != inbound && r.Direction != outbound:
		return errors.New("direction must be in or out")
	case r.Verdict != allow && r.Verdict != drop:
		return errors.New("verdict must be allow or drop")
	case !slices.Contains([]string{tcp, udp, icmp, anyProtocol}, r.Protocol):
		return errors.New("protocol must be tcp, udp, icmp or any")
	case r.Ports != (ports{}) && r.Protocol != tcp && r.Protocol != udp:
		return fmt.Errorf("only tcp and udp have ports, not %s", r.Protocol)
	case r.Host != r.Host.Masked():
		return fmt.Errorf("%s is not the start of a network: write %s for the network, or %s for the one host", r.Host,
			r.Host.Masked(), r.Host.Addr())
	case len(r.Comment) > maxComment:
		return fmt.Errorf("a comment can be at most %d bytes long", maxComment)
	case strings.ContainsFunc(r.Comment, func(c rune) bool { return c == '"' || unicode.IsControl(c) }):
		// nft prints comments unescaped, so either would become syntax in a saved ruleset.
		return errors.New("a comment cannot hold a double quote or a control character")
	}
	return nil
}

// precedence orders rules as the kernel tries them: blocks, then the narrowest
// first. The order in which they were added has no effect, so nodes with the
// same rules behave alike.
func precedence(a, b rule) int {
	first := func(x, y bool) int {
		switch {
		case x == y:
			return 0
		case x:
			return -1
		}
		return 1
	}
	return cmp.Or(
		cmp.Compare(a.Direction, b.Direction),
		first(a.isBlock(), b.isBlock()),
		cmp.Compare(b.Host.Bits(), a.Host.Bits()),
		first(a.Protocol != anyProtocol, b.Protocol != anyProtocol),
		cmp.Compare(a.Ports.count(), b.Ports.count()),
		first(a.Verdict == drop, b.Verdict == drop),
		cmp.Compare(a.Protocol, b.Protocol),
		cmp.Compare(a.Ports.low, b.Ports.low),
		a.Host.Addr().Compare(b.Host.Addr()),
	)
}

// ports is a range of ports, both ends included.
type ports struct{ low, high uint16 }

func (p ports) count() int {
	if p == (ports{}) {
		return 1 << 16
	}
	return int(p.high) - int(p.low) + 1
}

func (p ports) String() string {
	switch {
	case p == ports{}:
		return ""
	case p.low == p.high:
		return strconv.Itoa(int(p.low))
	}
	return fmt.Sprintf("%d-%d", p.low, p.high)
}

// MarshalText writes "22", "8000-8100", or nothing for all ports.
func (p ports) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads what MarshalText writes.
func (p *ports) UnmarshalText(text []byte) error {
	*p = ports{}
	if len(text) == 0 {
		return nil
	}
	lowText, highText, isRange := strings.Cut(string(text), "-")
	if !isRange {
		highText = lowText
	}
	low, lowErr := strconv.ParseUint(strings.TrimSpace(lowText), 10, 16)
	high, highErr := strconv.ParseUint(strings.TrimSpace(highText), 10, 16)
	if lowErr != nil || highErr != nil || high == 0 || low > high {
		return fmt.Errorf("%q is not a port from 1 to 65535 or a range such as 8000-8100", text)
	}
	if low > 1 || high < 65535 {
		*p = ports{uint16(low), uint16(high)}
	}
	return nil
}

// parseHosts reads a list of addresses and networks.
func parseHosts(list string) ([]netip.Prefix, error) {
	var hosts []netip.Prefix
	for _, word := range strings.FieldsFunc(list, func(c rune) bool { return c == ',' || unicode.IsSpace(c) }) {
		host, err := netip.ParsePrefix(word)
		if addr, addrErr := netip.ParseAddr(word); addrErr == nil && addr.Zone() == "" {
			host, err = netip.PrefixFrom(addr, addr.BitLen()), nil
		}
		if err != nil {
			return nil, fmt.Errorf("%q is not an address or a network such as 10.0.0.0/8; host names are not looked up",
				word)
		}
		// No packet carries an IPv4-mapped address, so such a rule would never match.
		if host.Addr().Is4In6() && host.Bits() >= 96 {
			host = netip.PrefixFrom(host.Addr().Unmap(), host.Bits()-96)
		}
		hosts = append(hosts, host)
	}
	if len(hosts) == 0 {
		// An unset shell variable must not widen a rule to everyone.
		return nil, errors.New("hosts is empty; leave it out to mean anywhere")
	}
	return hosts, nil
}
