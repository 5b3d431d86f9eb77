// Package firewall holds two agents that filter a Linux node's traffic, in an
// nftables table of the node's own: firewall, for rules of any shape, and
// iptables, which blocks single addresses under MCollective's action names.
//
// The rules are kept on disk and put back when the daemon starts. A change that
// could stop more traffic is tried first, and kept only if the node can still
// reach its broker.
package firewall

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"strconv"

	"example.org/muster/agents"
)

// Factory returns the factory of the firewall agent.
func Factory() agents.Factory {
	return agents.Factory{Name: "firewall", New: func(ctx context.Context, host agents.Host) (agents.Agent, error) {
		m, err := openRuleManager(ctx, host)
		if err != nil {
			return nil, err
		}
		return agents.New(Schema(), map[string]agents.Handler{
			"add":    agents.Typed(m.add),
			"remove": agents.Typed(m.remove),
			"list":   agents.Typed(m.list),
		}), nil
	}}
}

type ruleInputs struct {
	Direction string  `json:"direction"`
	Verdict   string  `json:"verdict"`
	Protocol  string  `json:"protocol"`
	Port      *int    `json:"port"`
	PortRange *string `json:"port_range"`
	Hosts     *string `json:"hosts"`
	Comment   *string `json:"comment"`
	Noop      bool    `json:"noop"`
}

// rules returns one rule for each host, so that hosts added together can be
// removed apart.
func (in ruleInputs) rules() ([]rule, error) {
	r := rule{match: match{Direction: in.Direction, Protocol: cmp.Or(in.Protocol, anyProtocol)}, Verdict: in.Verdict}
	if in.Comment != nil {
		r.Comment = *in.Comment
	}
	if in.Port != nil {
		if in.PortRange != nil {
			return nil, errors.New("give port or port_range, not both")
		}
		in.PortRange = new(strconv.Itoa(*in.Port))
	}
	if in.PortRange != nil {
		if *in.PortRange == "" {
			return nil, errors.New("port_range is empty; leave it out to mean all ports")
		}
		r.Protocol = cmp.Or(in.Protocol, tcp)
		if err := r.Ports.UnmarshalText([]byte(*in.PortRange)); err != nil {
			return nil, err
		}
	}
	hosts := []netip.Prefix{{}}
	if in.Hosts != nil {
		var err error
		hosts, err = parseHosts(*in.Hosts)
		if err != nil {
			return nil, err
		}
	}
	rules := make([]rule, len(hosts))
	for i, host := range hosts {
		r.Host = host
		if err := r.validate(); err != nil {
			return nil, err
		}
		rules[i] = r
	}
	return rules, nil
}

type editReply struct {
	Changed bool     `json:"changed"`
	Rules   []string `json:"rules"`
}

func (m *ruleManager) add(ctx context.Context, _ *agents.Request, in ruleInputs) (*editReply, error) {
	return m.editEach(ctx, in, func(s ruleset, r rule) { s.add(r, in.Comment == nil) })
}

func (m *ruleManager) remove(ctx context.Context, _ *agents.Request, in ruleInputs) (*editReply, error) {
	return m.editEach(ctx, in, ruleset.remove)
}

func (m *ruleManager) editEach(ctx context.Context, in ruleInputs, edit func(ruleset, rule)) (*editReply, error) {
	rules, err := in.rules()
	if err != nil {
		return nil, agents.Errorf(agents.InvalidInput, "%v", err)
	}
	var out editReply
	for _, r := range rules {
		out.Rules = append(out.Rules, r.String())
	}
	out.Changed, err = m.change(ctx, in.Noop, func(s ruleset) {
		for _, r := range rules {
			edit(s, r)
		}
	})
	return &out, err
}

type listReply struct {
	Rules   []rule `json:"rules"`
	InForce bool   `json:"in_force"`
	Table   string `json:"table"`
}

func (m *ruleManager) list(context.Context, *agents.Request, struct{}) (*listReply, error) {
	rules, inForce, err := m.current()
	if err != nil {
		return nil, err
	}
	if !inForce {
		err = m.driftError()
	}
	return &listReply{Rules: rules.sorted(), InForce: inForce, Table: m.table}, err
}

// driftError returns the error for a kernel table that differs from the stored rules.
func (m *ruleManager) driftError() error {
	return agents.Errorf(agents.Failed,
		"the stored rules are not in force: something else changed the table inet %s; "+
			"add any of them again, or restart mcod, to put them all back", m.table)
}
