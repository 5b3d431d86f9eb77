package firewall

import (
	"context"
	"net/netip"
	"slices"

	"example.org/muster/agents"
)

// IPTablesFactory returns the factory of the iptables agent. It shares its
// rules with the node's firewall agent, and does not use the iptables program.
func IPTablesFactory() agents.Factory {
	return agents.Factory{Name: "iptables", New: func(ctx context.Context, host agents.Host) (agents.Agent, error) {
		m, err := openRuleManager(ctx, host)
		if err != nil {
			return nil, err
		}
		return agents.New(IPTablesSchema(), map[string]agents.Handler{
			"block":       agents.Typed(m.block),
			"unblock":     agents.Typed(m.unblock),
			"isblocked":   agents.Typed(m.isBlocked),
			"listblocked": agents.Typed(m.listBlocked),
		}), nil
	}}
}

type addressInputs struct {
	Address netip.Addr `json:"ipaddr"`
	Noop    bool       `json:"noop"`
}

func (in addressInputs) rule() rule { return blockRule(in.Address.Unmap()) }

type blockState struct {
	Blocked bool `json:"blocked"`
}

type blockChange struct {
	blockState
	Changed bool   `json:"changed"`
	Output  string `json:"output"`
}

func (m *ruleManager) block(ctx context.Context, _ *agents.Request, in addressInputs) (*blockChange, error) {
	return m.setBlock(ctx, in, "blocked", func(s ruleset) { s.add(in.rule(), true) })
}

func (m *ruleManager) unblock(ctx context.Context, _ *agents.Request, in addressInputs) (*blockChange, error) {
	return m.setBlock(ctx, in, "unblocked", func(s ruleset) { s.remove(in.rule()) })
}

func (m *ruleManager) setBlock(
	ctx context.Context, in addressInputs, state string, edit func(ruleset),
) (*blockChange, error) {
	changed, err := m.change(ctx, in.Noop, edit)
	// Whatever happened, the reply says what the kernel now does.
	rules, inForce, readErr := m.current()
	out := &blockChange{blockState: blockState{inForce && rules.has(in.rule())}, Changed: changed}
	switch address := in.Address.String(); {
	case err != nil:
		return out, err
	case !changed:
		out.Output = address + " was already " + state
	case in.Noop:
		out.Output = address + " would be " + state
	default:
		out.Output = address + " was " + state
	}
	return out, readErr
}

// enforced returns the stored rules, and fails unless the kernel holds them.
func (m *ruleManager) enforced() (ruleset, error) {
	rules, inForce, err := m.current()
	if err == nil && !inForce {
		err = m.driftError()
	}
	return rules, err
}

func (m *ruleManager) isBlocked(_ context.Context, _ *agents.Request, in addressInputs) (*blockState, error) {
	rules, err := m.enforced()
	if err != nil {
		return nil, err
	}
	return &blockState{rules.has(in.rule())}, nil
}

type blockList struct {
	Blocked []netip.Addr `json:"blocked"`
}

func (m *ruleManager) listBlocked(context.Context, *agents.Request, struct{}) (*blockList, error) {
	rules, err := m.enforced()
	if err != nil {
		return nil, err
	}
	addrs := []netip.Addr{}
	for _, r := range rules {
		if r.Direction == inbound && r.isBlock() {
			addrs = append(addrs, r.Host.Addr())
		}
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return &blockList{addrs}, nil
}
