package packages

import (
	"context"
	"encoding/json"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/internal/base/vercmp"
)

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

// nameMatches reports whether the name that a caller gave refers to the package. An
// architecture must be in the manager's own syntax, because apt would read NAME.ARCH as
// a pattern.
func (a *agent) nameMatches(asked, name, arch string) bool {
	separator := "."
	if a.provider == "apt" {
		separator = ":"
	}
	return asked == name || asked == name+separator+arch
}

// find returns the installed packages with that name. There are several if the host has
// the package for two architectures or, like a kernel, in two versions.
func (a *agent) find(ctx context.Context, asked string) ([]pkg, error) {
	all, err := a.manager.installed(ctx)
	return slices.DeleteFunc(all, func(p pkg) bool { return !a.nameMatches(asked, p.name, p.arch) }), err
}

// describe reports on the installed package with the given version, or else on the last
// installed one.
func (a *agent) describe(asked, version string, found []pkg) report {
	r := report{Name: asked, Ensure: absent, Provider: a.provider}
	for _, p := range found {
		switch p.installState {
		case halfInstalled:
			r.Output = "an installation or removal of this package is unfinished"
		case fullyInstalled:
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
		Status    string        `json:"status"`
		Order     vercmp.Scheme `json:"status_order"`
		Installed bool          `json:"installed"`
	}{r.Ensure, a.versionScheme(), r.Ensure != absent})
}

// versionScheme returns the rules by which the host's manager orders versions.
func (a *agent) versionScheme() vercmp.Scheme {
	switch a.provider {
	case "apt":
		return vercmp.Dpkg
	case "apk":
		return vercmp.APK
	}
	return vercmp.RPM
}
