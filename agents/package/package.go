// Package packages is the agent named "package", which manages software through
// apt, dnf, yum, zypper or apk.
package packages

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/internal/config"
)

const name = "package"

// Factory makes the agent.
func Factory() agents.Factory {
	return agents.Factory{Name: name, New: func(_ context.Context, host agents.Host) (agents.Agent, error) {
		cfg, err := config.ForAgent(name, host.Settings)
		if err != nil {
			return nil, err
		}
		provider := config.PackageProvider.Get(cfg)
		if provider == "auto" || provider == "puppet" {
			provider = ""
		}
		provider, m, err := findManager(provider, config.PackageRoot.Get(cfg), host.StateDir)
		if err != nil {
			return nil, err
		}
		a := &agent{provider: provider, manager: m, turn: make(chan struct{}, 1)}
		change, refresh, updates := agents.Typed(a.change), agents.Typed(a.refresh), agents.Typed(a.checkUpdates)
		return agents.New(Schema(), map[string]agents.Handler{
			"status": agents.Typed(a.status), "search": agents.Typed(a.search),
			"count": agents.Typed(a.inventory), "md5": agents.Typed(a.inventory),
			"install": change, "update": change, "uninstall": change, "purge": change,
			"refresh": refresh, "apt_update": a.only("apt", refresh), "yum_clean": a.only("yum", agents.Typed(a.clean)),
			"checkupdates": updates, "apt_checkupdates": a.only("apt", updates), "yum_checkupdates": a.only("yum", updates),
		}, agents.DataFunction{
			Name: name, Action: "status", Fields: []string{"status", "installed"}, Lookup: a.lookup,
			Description: "Whether a package is installed; status is its full version, or absent",
		}), nil
	}}
}

type agent struct {
	provider string
	manager  manager
	turn     chan struct{} // Held by the one change that is under way.
}

// family is the manager's name in MCollective's terms.
func (a *agent) family() string { return strings.Replace(a.provider, "dnf", "yum", 1) }

func (a *agent) only(family string, run agents.Handler) agents.Handler {
	if a.family() == family {
		return run
	}
	return func(_ context.Context, req *agents.Request) (json.RawMessage, error) {
		return nil, fmt.Errorf("%s needs %s, and this node uses %s; refresh and checkupdates work everywhere", req.Action, family, a.provider)
	}
}

type input struct {
	Package string  `json:"package"`
	Version string  `json:"version"`
	Mode    string  `json:"mode"`
	Timeout float64 `json:"timeout"`
	Noop    bool    `json:"noop"`
}

type report struct {
	Name     string `json:"name"`
	Ensure   string `json:"ensure"`
	Epoch    string `json:"epoch"`
	Version  string `json:"version"`
	Release  string `json:"release"`
	Arch     string `json:"arch"`
	Provider string `json:"provider"`
	Output   string `json:"output"`
}

const absent = "absent"

// named reports whether a caller's name means the package. An architecture must
// be in the manager's own spelling: apt would read NAME.ARCH as a pattern.
func (a *agent) named(asked, name, arch string) bool {
	separator := "."
	if a.provider == "apt" {
		separator = ":"
	}
	return asked == name || asked == name+separator+arch
}

// find returns the packages that asked names: several, where the host has it
// for two architectures or, like a kernel, in two versions.
func (a *agent) find(ctx context.Context, asked string) ([]pkg, error) {
	all, err := a.manager.installed(ctx)
	return slices.DeleteFunc(all, func(p pkg) bool { return !a.named(asked, p.name, p.arch) }), err
}

// describe reports on the last of found that is installed, in version if given.
func (a *agent) describe(asked, version string, found []pkg) report {
	r := report{Name: asked, Ensure: absent, Provider: a.provider}
	for _, p := range found {
		switch p.condition {
		case broken:
			r.Output = "an installation or removal of this package is unfinished"
		case whole:
			r.Name, r.Ensure, r.Arch = p.name, p.version, p.arch
			r.Epoch, r.Version, r.Release = splitVersion(p.version)
			if isVersion(version, p.version) {
				return r
			}
		}
	}
	return r
}

func (a *agent) status(ctx context.Context, _ *agents.Request, in input) (*report, error) {
	found, err := a.find(ctx, in.Package)
	if err != nil {
		return nil, err
	}
	return new(a.describe(in.Package, "", found)), nil
}

func (a *agent) lookup(ctx context.Context, asked string) (json.RawMessage, error) {
	if _, err := statusAction().Check(agents.Inputs{"package": agents.Text(asked)}); err != nil {
		return nil, err
	}
	r, err := a.status(ctx, nil, input{Package: asked})
	if err != nil {
		return nil, err
	}
	return json.Marshal(struct {
		Status    string `json:"status"`
		Installed bool   `json:"installed"`
	}{r.Ensure, r.Ensure != absent})
}

type searchReply struct {
	Count  int     `json:"package_count"`
	Offers []offer `json:"available_packages"`
}

func (a *agent) search(ctx context.Context, _ *agents.Request, in input) (*searchReply, error) {
	offers, err := a.offers(ctx, in.Package)
	if err != nil {
		return nil, err
	}
	return &searchReply{len(offers), offers}, nil
}

// offers keeps only true matches. Package managers are more generous: apt takes
// an unknown name for a regular expression, and dnf for a file or a capability.
func (a *agent) offers(ctx context.Context, pattern string) ([]offer, error) {
	all, err := a.manager.offered(ctx, pattern)
	offers, seen := []offer{}, map[offer]bool{}
	for _, o := range all {
		if (matches(pattern, o.Package) || a.named(pattern, o.Package, o.arch)) && !seen[o] {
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

type toolReply struct {
	Output   string `json:"output"`
	ExitCode int    `json:"exitcode"`
}

func (a *agent) inventory(ctx context.Context, req *agents.Request, _ input) (*toolReply, error) {
	all, err := a.manager.installed(ctx)
	if err != nil {
		return nil, err
	}
	var lines []string
	for _, p := range all {
		if p.condition == whole {
			lines = append(lines, p.name+" "+p.version+" "+p.arch+"\n")
		}
	}
	if req.Action == "count" {
		return &toolReply{Output: strconv.Itoa(len(lines))}, nil
	}
	slices.Sort(lines)
	return &toolReply{Output: fmt.Sprintf("%x", md5.Sum([]byte(strings.Join(lines, ""))))}, nil
}

type updatesReply struct {
	toolReply
	Manager  string  `json:"package_manager"`
	Outdated []offer `json:"outdated_packages"`
}

func (a *agent) outdated(ctx context.Context) ([]offer, error) {
	offers, err := a.manager.outdated(ctx)
	slices.SortStableFunc(offers, func(a, b offer) int { return cmp.Compare(a.Package, b.Package) })
	return append([]offer{}, offers...), err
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
