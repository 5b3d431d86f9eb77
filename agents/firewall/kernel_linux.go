package firewall

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// socketBuffer holds a transaction of maxRules rules, and the kernel's echo and
// acknowledgement of each. It is a limit, not an allocation.
const socketBuffer = 64 << 20

// checkPrivilege checks that the daemon may change nftables, without making the kernel
// load it.
func checkPrivilege() error {
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return fmt.Errorf("reading the daemon's capabilities: %w", err)
	}
	if sets[0].Effective&(1<<unix.CAP_NET_ADMIN) == 0 {
		return errors.New("it needs root or CAP_NET_ADMIN")
	}
	return nil
}

func inet(name string) *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyINet, Name: name}
}

// trialOf returns the table in which changes to the named table are tried. Its name
// cannot collide with any node's own table.
func trialOf(table string) *nftables.Table { return inet("trial-" + table) }

// transact sends the operations that queue adds as one transaction. It opens a new
// connection each time, because a connection keeps returning its first error.
func transact(queue func(*nftables.Conn) error) error {
	conn, err := nftables.New(nftables.WithSockOptions(func(c *netlink.Conn) error {
		return errors.Join(c.SetReadBuffer(socketBuffer), c.SetWriteBuffer(socketBuffer))
	}))
	if err == nil {
		err = queue(conn)
	}
	if err == nil {
		err = conn.Flush()
	}
	if err != nil {
		return fmt.Errorf("nftables: %w", err)
	}
	return nil
}

// discard removes a table. Adding it first makes that succeed if it is absent.
func discard(conn *nftables.Conn, table *nftables.Table) { conn.DelTable(conn.AddTable(table)) }

// fill makes a table of the rules. Each chain begins with guard, if there is one.
func fill(conn *nftables.Conn, table *nftables.Table, rules []rule, guard []expr.Any) {
	for _, c := range compile(table, rules) {
		conn.AddChain(c.Chain)
		if guard != nil {
			conn.AddRule(&nftables.Rule{Table: table, Chain: c.Chain, Exprs: guard})
		}
		for _, r := range c.rules {
			conn.AddRule(r)
		}
	}
}

// install makes the table hold exactly the rules, in place of the previous
// table and its trial. With no rules there is no table.
func install(name string, rules []rule, previous string) error {
	return transact(func(conn *nftables.Conn) error {
		discard(conn, trialOf(previous))
		if previous != name {
			discard(conn, inet(previous))
		}
		discard(conn, inet(name))
		if len(rules) > 0 {
			fill(conn, conn.AddTable(inet(name)), rules, nil)
		}
		return nil
	})
}

// beginTrial puts the rules in a second table beside the named one. The rules apply
// only while a set contains the packet's address family. The set's elements expire
// after lifetime, so the kernel ends the trial by itself.
func beginTrial(name string, rules []rule, lifetime time.Duration) error {
	return transact(func(conn *nftables.Conn) error {
		table := trialOf(name)
		discard(conn, table)
		armed := &nftables.Set{
			Table:      conn.AddTable(table),
			Name:       "armed",
			KeyType:    nftables.TypeNFProto,
			HasTimeout: true,
			Timeout:    lifetime,
		}
		if err := conn.AddSet(armed, []nftables.SetElement{
			{Key: []byte{unix.NFPROTO_IPV4}}, {Key: []byte{unix.NFPROTO_IPV6}},
		}); err != nil {
			return err
		}
		fill(conn, table, rules, []expr.Any{
			&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: register},
			&expr.Lookup{SourceRegister: register, SetName: armed.Name, SetID: armed.ID, Invert: true},
			&expr.Verdict{Kind: expr.VerdictAccept},
		})
		return nil
	})
}

func endTrial(name string) error {
	return transact(func(conn *nftables.Conn) error {
		discard(conn, trialOf(name))
		return nil
	})
}

// installed reports whether the table holds exactly the rules.
func installed(name string, rules []rule) (same bool, err error) {
	err = transact(func(conn *nftables.Conn) error {
		tables, err := conn.ListTablesOfFamily(nftables.TableFamilyINet)
		if err != nil {
			return err
		}
		at := slices.IndexFunc(tables, func(t *nftables.Table) bool { return t.Name == name })
		if at < 0 || len(rules) == 0 || tables[at].Flags != 0 { // A flag can make a table dormant.
			same = at < 0 && len(rules) == 0
			return nil
		}
		for _, c := range compile(inet(name), rules) {
			have, err := conn.GetRules(c.Table, c.Chain)
			if err != nil || !slices.EqualFunc(have, c.rules, sameRule) {
				return err
			}
		}
		same = true
		return nil
	})
	return same, err
}

func sameRule(a, b *nftables.Rule) bool {
	return bytes.Equal(a.UserData, b.UserData) && reflect.DeepEqual(a.Exprs, b.Exprs)
}
