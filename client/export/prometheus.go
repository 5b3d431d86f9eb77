package export

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"example.org/muster/client"
)

// A TargetGroup is one entry of a file for Prometheus's file-based discovery.
type TargetGroup struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

// Prometheus returns a target for each node, at its identity and a port, with a label for each of
// the facts that it has. It fails if two facts would be one label, even if there are no nodes.
func Prometheus(nodes []client.InventoryNode, paths []string, port uint16) ([]TargetGroup, error) {
	labels := make([]string, len(paths))
	for i, path := range paths {
		labels[i] = labelName(path)
		if earlier := slices.Index(labels[:i], labels[i]); earlier >= 0 {
			return nil, fmt.Errorf("the facts %q and %q would both be the label %s; leave one out",
				paths[earlier], path, labels[i])
		}
	}
	groups := make([]TargetGroup, len(nodes))
	for i, n := range nodes {
		address := net.JoinHostPort(n.Identity, strconv.Itoa(int(port)))
		groups[i] = TargetGroup{Targets: []string{address}, Labels: map[string]string{}}
		for j, path := range paths {
			// To Prometheus, an empty label is the same as none.
			if value, _ := n.Facts.Lookup(path); value.String() != "" {
				groups[i].Labels[labels[j]] = value.String()
			}
		}
	}
	return groups, nil
}

// labelName returns the label of a fact. A node must not set those that have a meaning to
// Prometheus: __address__, for one, would send the scrape elsewhere.
func labelName(path string) string {
	name := identifier(path)
	if strings.HasPrefix(name, "__") || slices.Contains([]string{"job", "instance", "le", "quantile"}, name) {
		return "fact_" + name
	}
	return name
}
