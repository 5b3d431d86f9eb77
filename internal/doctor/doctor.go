// Package doctor examines one host's part in a fleet, and says how to fix what
// it finds. Start at [Report.Examine].
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/secrets"
)

// A Level is how bad a finding is.
type Level string

// The levels. A Problem keeps something from working, or from being safe.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Problem Level = "problem"
)

// A Finding is the result of one check. Its JSON is an entry of --json.
type Finding struct {
	Role    string `json:"role"`
	Check   string `json:"check"`
	Level   Level  `json:"level"`
	Message string `json:"message"`
	// Fix is empty only for OK.
	Fix string `json:"fix,omitempty"`
}

// A Report collects findings. Its zero value is empty.
type Report struct {
	Findings []Finding
	role     config.Role
}

// OK records a check that passed.
func (r *Report) OK(check, message string) { r.add(check, OK, message, "") }

// Warn records what works now, but deserves attention.
func (r *Report) Warn(check, message, fix string) { r.add(check, Warning, message, fix) }

// Fail records a problem.
func (r *Report) Fail(check, message, fix string) { r.add(check, Problem, message, fix) }

func (r *Report) add(check string, level Level, message, fix string) {
	if f := (Finding{r.role.String(), check, level, message, fix}); !slices.Contains(r.Findings, f) {
		r.Findings = append(r.Findings, f)
	}
}

// okSince records that a check passed, unless it has added to the first n findings.
func (r *Report) okSince(n int, check, message string) {
	if len(r.Findings) == n {
		r.OK(check, message)
	}
}

// Count returns the number of findings of one level.
func (r *Report) Count(level Level) (n int) {
	for _, f := range r.Findings {
		if f.Level == level {
			n++
		}
	}
	return n
}

// ExitCode is 2 if there is a problem, and otherwise 0.
func (r *Report) ExitCode() int { return 2 * min(r.Count(Problem), 1) }

// Load reads a role's configuration and resolves its secrets. It returns nil if
// that fails. The findings that follow belong to this role.
func (r *Report) Load(ctx context.Context, role config.Role, load func() (*config.Config, error)) *config.Config {
	r.role = role
	cfg, err := load()
	if missing, ok := errors.AsType[*config.NotFoundError](err); ok {
		r.Fail("configuration", "there is none; looked for "+strings.Join(missing.Tried, ", "),
			"name a file with --config, or make one: mcod init sets up the first host, and mcod join TOKEN each node")
		return nil
	}
	if err != nil {
		r.Fail("configuration", err.Error(), "correct what it names; docs/configuration.md describes each key")
		return nil
	}
	for _, warning := range cfg.Warnings() {
		r.Warn("configuration", warning, "correct the line, or remove it")
	}
	if err := secrets.ResolveConfig(ctx, cfg); err != nil {
		r.Fail("secrets", err.Error(), "run mcod secrets check, which tries each profile")
		return nil
	}
	r.OK("configuration", "read "+strings.Join(cfg.Files(), ", "))
	return cfg
}

// Examine is [Report.Validate], then all that may change while the files do not:
// permissions, expiry, facts and the network. It changes nothing.
func (r *Report) Examine(ctx context.Context, cfg *config.Config) {
	login := r.validate(cfg)
	r.permissions(cfg)
	r.certificates(cfg)
	if cfg.Role() == config.Node {
		r.facts(ctx, cfg)
	}
	if cfg.Role() == config.Broker || cfg.Role() == config.Node && config.BrokerEmbedded.Get(cfg) {
		r.listeners(ctx, cfg)
	}
	if login != nil {
		r.brokers(ctx, cfg, login)
	}
	if connector := cfg.LegacyConnector(); connector != "" && cfg.Role() != config.Broker {
		r.middleware(ctx, cfg, connector)
	}
}

// Print writes the findings for a person. paint may colour a level's name.
func (r *Report) Print(w io.Writer, paint func(Level, string) string) {
	const margin = "\n                        "
	fold := func(text string) string { return strings.ReplaceAll(printable.Text(text), "\n", margin) }
	role := ""
	for _, f := range r.Findings {
		if f.Role != role {
			role = f.Role
			fmt.Fprintf(w, "The %s:\n", role)
		}
		fmt.Fprintf(w, "  %s %-13s %s", paint(f.Level, fmt.Sprintf("%-7s", f.Level)), f.Check, fold(f.Message))
		if f.Fix != "" {
			fmt.Fprint(w, margin, "fix: ", fold(f.Fix))
		}
		fmt.Fprintln(w)
	}
	fmt.Fprintf(w, "\nProblems: %d. Warnings: %d.\n", r.Count(Problem), r.Count(Warning))
}
