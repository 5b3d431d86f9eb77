package node

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"example.org/muster/internal/agent/builtin/rpcutil"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/policies"
)

// A ReloadReport is the outcome of the daemon's latest attempt to reload.
type ReloadReport struct {
	// Refusal says why the old configuration stayed in force.
	Refusal error
	// AwaitingRestart lists the changed keys that take effect only at a restart.
	AwaitingRestart []string
}

// ReportReload records the outcome of a reload, which the node then gives to mco doctor.
func (n *Node) ReportReload(report ReloadReport) { n.lastReload.Store(&report) }

// findings returns what is wrong with the node, and never nil. No policy applies to a
// ping, so a broken policy cannot hide itself.
//
// Every verified caller learns the kinds of fault, and the errors in policies, which a
// denial would tell it too. Other details can quote settings and facts, so they are only
// for callers who may read the node's inventory.
func (r *request) findings() []protocol.Finding {
	found := r.privateFindings()
	if len(found) > 0 && r.allow(r.Caller, rpcutil.Name, "inventory", nil) != nil {
		for i := range found {
			found[i].Detail = ""
		}
	}
	found = append(found, r.policyFindings()...)
	for i := range found {
		found[i].Detail = fmt.Sprintf("%.500s", found[i].Detail)
	}
	return found[:min(len(found), protocol.MaxFindings)]
}

func (r *request) privateFindings() []protocol.Finding {
	found := []protocol.Finding{}
	add := func(kind protocol.FindingKind, detail string) {
		found = append(found, protocol.Finding{Kind: kind, Detail: detail})
	}
	if reload := r.node.lastReload.Load(); reload != nil {
		if reload.Refusal != nil {
			add(protocol.RefusedReload, reload.Refusal.Error())
		}
		if len(reload.AwaitingRestart) > 0 {
			add(protocol.AwaitingRestart, strings.Join(reload.AwaitingRestart, ", "))
		}
	}
	if len(r.snapshot.Problems) > 0 {
		add(protocol.BrokenFacts, strings.Join(r.snapshot.Problems, "; "))
	}
	if !r.authorize {
		add(protocol.OpenPolicy, config.Authorization.Name()+" is off")
	} else if config.PolicyAllowUnconfigured.Get(r.cfg) {
		add(protocol.OpenPolicy, config.PolicyAllowUnconfigured.Name()+" is on")
	}
	return found
}

// policyFindings returns the first error of each policy file that is in force.
func (c *components) policyFindings() (found []protocol.Finding) {
	path := c.cfg.PolicyDir()
	if !c.authorize {
		path = filepath.Join(path, "secrets.policy")
	}
	_, problems, err := policies.Check(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return []protocol.Finding{{Kind: protocol.BrokenPolicy, Detail: err.Error()}}
	}
	reported := map[string]bool{}
	for _, p := range problems {
		if !p.Warning && !reported[p.File] {
			reported[p.File] = true
			found = append(found, protocol.Finding{Kind: protocol.BrokenPolicy, Detail: p.String()})
		}
	}
	return found
}
