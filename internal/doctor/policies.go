package doctor

import (
	"errors"
	"io/fs"

	"example.org/muster/internal/config"
	"example.org/muster/policies"
)

func (r *Report) policies(cfg *config.Config) {
	const check = "policies"
	if !config.Authorization.Get(cfg) {
		r.Warn(
			check,
			"rpcauthorization is off, so every verified caller may run every action",
			"write policies, then remove the setting at "+cfg.Source(config.Authorization),
		)
		return
	}
	dir, before := cfg.PolicyDir(), len(r.Findings)
	files, problems, err := policies.Check(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.Fail(check, err.Error(), "let the daemon's user read "+dir)
		return
	}
	for _, p := range problems {
		if p.Warning {
			p.Warning = false // This drops the word "warning", which the finding's level already gives.
			r.Warn(check, p.String(), "see that the line means what you intend; mco policy check explains a decision")
		} else {
			r.Fail(check, p.String(), "correct it; until then the file denies every request")
		}
	}
	if key := config.PolicyAllowUnconfigured; key.Get(cfg) {
		r.Warn(
			check,
			"every verified caller may use an agent that has no policy",
			"write policies, then remove the setting at "+cfg.Source(key),
		)
	} else if len(files) == 0 {
		r.Warn(
			check,
			"there is no policy in "+dir+", so every action but ping is denied",
			"write AGENT.policy there, as docs/policies.md shows",
		)
	}
	r.okSince(before, check, "every file in "+dir+" is valid")
}
