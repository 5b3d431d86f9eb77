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
		w, err := openWall(ctx, host)
		if err != nil {
			return nil, err
		}
		return agents.New(IPTablesSchema(), map[string]agents.Handler{
			"block":       agents.Typed(w.block),
			"unblock":     agents.Typed(w.unblock),
			"isblocked":   agents.Typed(w.isBlocked),
			"listblocked": agents.Typed(w.listBlocked),
		}), nil
	}}
}

type addressInputs struct {
	Address netip.Addr `json:"ipaddr"`
	Noop    bool       `json:"noop"`
}

func (in addressInputs) rule() rule { return blocking(in.Address.Unmap()) }

type blockState struct {
	Blocked bool `json:"blocked"`
}

type blockChange struct {
	blockState
	Changed bool   `json:"changed"`
	Output  string `json:"output"`
}

func (w *wall) block(ctx context.Context, _ *agents.Request, in addressInputs) (*blockChange, error) {
	return w.setBlock(ctx, in, "blocked", func(s ruleset) { s.add(in.rule(), true) })
}

func (w *wall) unblock(ctx context.Context, _ *agents.Request, in addressInputs) (*blockChange, error) {
	return w.setBlock(ctx, in, "unblocked", func(s ruleset) { s.remove(in.rule()) })
}

func (w *wall) setBlock(ctx context.Context, in addressInputs, state string, edit func(ruleset)) (*blockChange, error) {
	changed, err := w.change(ctx, in.Noop, edit)
	// Whatever happened, the reply says what the kernel now does.
	rules, inForce, readErr := w.current()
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
func (w *wall) enforced() (ruleset, error) {
	rules, inForce, err := w.current()
	if err == nil && !inForce {
		err = w.drifted()
	}
	return rules, err
}

func (w *wall) isBlocked(_ context.Context, _ *agents.Request, in addressInputs) (*blockState, error) {
	rules, err := w.enforced()
	if err != nil {
		return nil, err
	}
	return &blockState{rules.has(in.rule())}, nil
}

type blockList struct {
	Blocked []netip.Addr `json:"blocked"`
}

func (w *wall) listBlocked(context.Context, *agents.Request, struct{}) (*blockList, error) {
	rules, err := w.enforced()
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
