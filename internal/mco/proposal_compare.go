package mco

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/mco/playbook"
)

func addCompareFlag(cmd *cobra.Command, paths *[]string) {
	cmd.Flags().StringArrayVar(paths, "compare", nil,
		"fail unless the proposal has exactly this file, tree or playbook at `PATH`; repeatable")
}

// compareProposal returns a line for each local path that says what it is in the proposal, or an error if
// one of them is not in it.
func compareProposal(ctx context.Context, p *client.Proposal, paths []string) (string, error) {
	var lines strings.Builder
	for _, path := range paths {
		indexes, err := p.CallsSending(ctx, path)
		if err != nil {
			return "", err
		}
		var numbers []string
		for _, i := range indexes {
			numbers = append(numbers, strconv.Itoa(i+1))
		}
		shown := printable.ASCII(path)
		switch {
		case len(indexes) > 0:
			fmt.Fprintf(&lines, "%s is the file of call %s.\n", shown, strings.Join(numbers, ", "))
		case isProposedPlaybook(p, path):
			fmt.Fprintf(&lines, "%s is the playbook that the proposal names. Nodes go by the calls, so read those.\n", shown)
		default:
			return "", fmt.Errorf("%s differs from every file, tree and playbook of proposal %s", shown, p.ID)
		}
	}
	return lines.String(), nil
}

func isProposedPlaybook(p *client.Proposal, path string) bool {
	if p.Playbook == nil {
		return false
	}
	book, err := playbook.Load(path)
	return err == nil && book.Digest() == p.Playbook.Digest
}
