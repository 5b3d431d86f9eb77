package mco

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/client/export"
	"example.org/muster/client/sheet"
)

// The further values of --format that mco nodes has.
const (
	jsonFormat       = "json"
	ansibleFormat    = "ansible"
	prometheusFormat = "prometheus"
)

// nodeExporterPort is the usual port of Prometheus's node exporter.
const nodeExporterPort = 9100

// inventoryFlags are the flags with which mco nodes prints an inventory.
type inventoryFlags struct {
	facts, sortBy []string
	format        string
	port          uint16
	timeout       time.Duration
}

func (f *inventoryFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Func("facts", "add a column for each of these `FACTS`, between commas", appendNames(&f.facts))
	flags.Func("format", "print in this `FORMAT`: table, csv, json, ansible or prometheus",
		setFormat(&f.format, tableFormat, csvFormat, jsonFormat, ansibleFormat, prometheusFormat))
	flags.Func("sort-by", sortByUsage, appendNames(&f.sortBy))
	flags.Func("port", "the `PORT` of each Prometheus target (default 9100)", func(text string) error {
		port, err := strconv.ParseUint(text, 10, 16)
		if err != nil || port == 0 {
			return errors.New("must be from 1 to 65535")
		}
		f.port = uint16(port)
		return nil
	})
	flags.VarP(durationFlag{&f.timeout}, "timeout", "t", "how long to wait for each node, if the nodes are asked")
}

func (f *inventoryFlags) isSet() bool {
	return len(f.facts)+len(f.sortBy) > 0 || f.format != "" || f.port != 0
}

// check refuses what can be seen to be wrong before any node is asked.
func (f *inventoryFlags) check() error {
	if f.port != 0 && f.format != prometheusFormat {
		return errors.New("--port is for --format prometheus")
	}
	if err := sheet.OfNodes(nil, f.facts).Sort(f.sortBy...); err != nil {
		return fmt.Errorf("--sort-by: %w", err)
	}
	if f.format == prometheusFormat {
		_, err := export.Prometheus(nil, f.facts, f.port)
		return err
	}
	return nil
}

// listInventory is mco nodes with facts, or in another format.
func (a *app) listInventory(ctx context.Context, opts nodesListOptions, sel client.Selection) error {
	f := opts.inventory
	if opts.json {
		if f.format != "" && f.format != jsonFormat {
			return usageError(fmt.Errorf("--json cannot go with --format %s", f.format))
		}
		f.format = jsonFormat
	}
	if err := f.check(); err != nil {
		return usageError(err)
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	nodes, err := c.Inventory(ctx, client.InventoryQuery{
		Selection: sel, Facts: f.facts, Classes: f.format == ansibleFormat, OnlyDown: opts.onlyDown, Timeout: f.timeout,
	})
	if err != nil {
		return err
	}
	a.warnOfGaps(nodes, f.facts)
	if err := a.printInventory(nodes, f); err != nil {
		return err
	}
	// Ansible discards an inventory after any exit code but 0, and Prometheus needs a node as a
	// target even if it gave no facts.
	listsHosts := f.format == ansibleFormat || f.format == prometheusFormat
	if !listsHosts && slices.ContainsFunc(nodes, func(n client.InventoryNode) bool { return n.Problem != "" }) {
		return exitCode(exitFailed)
	}
	return nil
}

func (a *app) printInventory(nodes []client.InventoryNode, f inventoryFlags) error {
	t := sheet.OfNodes(nodes, f.facts)
	if err := t.Sort(f.sortBy...); err != nil {
		return err
	}

	switch f.format {
	case csvFormat:
		return a.printCSV(t)
	case jsonFormat:
		return a.printJSON(inRowOrder(nodes, t))
	case ansibleFormat:
		inventory := export.Ansible(inRowOrder(nodes, t), f.facts)
		for _, warning := range inventory.Warnings {
			a.warn(warning)
		}
		return a.printJSON(inventory)
	case prometheusFormat:
		targets, err := export.Prometheus(inRowOrder(nodes, t), f.facts, cmp.Or(f.port, nodeExporterPort))
		if err != nil {
			return err
		}
		return a.printJSON(targets)
	}
	_, err := fmt.Fprint(a.stdout, a.inventoryTable(nodes, t, len(f.facts) > 0))
	return err
}

func (a *app) inventoryTable(nodes []client.InventoryNode, t *sheet.Table, hasFacts bool) string {
	if len(nodes) == 0 {
		return "0 nodes\n"
	}
	var hidden []string
	if hasFacts && !a.verbose {
		hidden = []string{sheet.SinceColumn}
	}
	up := 0
	for _, n := range nodes {
		if n.Connected {
			up++
		}
	}
	return a.tableText(t, hidden...) + "\n" + upAndDown(len(nodes), up)
}

// inRowOrder returns the nodes in the order of their rows in a table.
func inRowOrder(nodes []client.InventoryNode, t *sheet.Table) []client.InventoryNode {
	index := make(map[string]int, len(nodes))
	for i, n := range nodes {
		index[n.Identity] = i
	}
	ordered := make([]client.InventoryNode, len(nodes))
	for i, row := range t.Rows {
		ordered[i] = nodes[index[row[0].String()]]
	}
	return ordered
}

// warnOfGaps warns of the nodes that have a problem, or share an identity, which not every format can
// show. It also warns of a fact that no node has, which may be misspelt.
func (a *app) warnOfGaps(nodes []client.InventoryNode, paths []string) {
	var incomplete []string
	first := ""
	for _, n := range nodes {
		if n.Connections > 1 {
			a.warnOfClones(n.Node)
		}
		if n.Problem != "" {
			incomplete = append(incomplete, n.Identity)
			first = cmp.Or(first, n.Identity+": "+n.Problem)
		}
	}
	if len(incomplete) > 0 {
		a.warn(fmt.Sprintf("the inventory is incomplete for %s (%.300s)", someOf(incomplete), first))
	}
	for _, path := range paths {
		has := func(n client.InventoryNode) bool {
			_, found := n.Facts.Lookup(path)
			return found
		}
		if len(incomplete) < len(nodes) && !slices.ContainsFunc(nodes, has) {
			a.warn(fmt.Sprintf("no node has given the fact %q", path))
		}
	}
}
