package packages

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"example.org/muster/agents"
)

type updatesReply struct {
	toolReply
	Manager  string        `json:"package_manager"`
	Outdated []repoPackage `json:"outdated_packages"`
}

func (a *agent) outdated(ctx context.Context) ([]repoPackage, error) {
	offers, err := a.manager.outdated(ctx)
	slices.SortStableFunc(offers, func(a, b repoPackage) int { return cmp.Compare(a.Package, b.Package) })
	return append([]repoPackage{}, offers...), err
}

func (a *agent) checkUpdates(ctx context.Context, _ *agents.Request, _ input) (*updatesReply, error) {
	offers, err := a.outdated(ctx)
	if err != nil {
		return nil, err
	}
	var text strings.Builder
	for _, o := range offers {
		fmt.Fprintln(&text, o.Package, o.Version, o.Repo)
	}
	return &updatesReply{toolReply{Output: text.String()}, a.family(), offers}, nil
}
