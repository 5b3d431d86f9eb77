package packages

import (
	"context"
	"path"
	"strings"

	"example.org/muster/agents"
)

type searchReply struct {
	Count  int           `json:"package_count"`
	Offers []repoPackage `json:"available_packages"`
}

func (a *agent) search(ctx context.Context, _ *agents.Request, in input) (*searchReply, error) {
	offers, err := a.offers(ctx, in.Package)
	if err != nil {
		return nil, err
	}
	return &searchReply{len(offers), offers}, nil
}

// offers returns the available packages that really match the pattern. Package managers
// return more: apt treats an unknown name as a regular expression, and dnf treats it as
// a file or a capability.
func (a *agent) offers(ctx context.Context, pattern string) ([]repoPackage, error) {
	all, err := a.manager.offered(ctx, pattern)
	offers, seen := []repoPackage{}, map[repoPackage]bool{}
	for _, o := range all {
		if (matches(pattern, o.Package) || a.nameMatches(pattern, o.Package, o.arch)) && !seen[o] {
			offers, seen[o] = append(offers, o), true
		}
	}
	return offers, err
}

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, "*?") }

func matches(pattern, name string) bool {
	matched, _ := path.Match(pattern, name) // Without brackets, no pattern is malformed.
	return matched
}
