package mco

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/facts"
	"example.org/muster/filter"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/factsource"
	"example.org/muster/internal/data/secrets"
	"example.org/muster/policies"
)

// A policyQuestion is the request that mco policy check is asked to decide.
type policyQuestion struct {
	policies.Request
	secret                           string
	identity, factsFile, classesFile string
}

// A policyReport is what mco policy check prints.
type policyReport struct {
	Files    []string        `json:"files"`
	Problems []policyProblem `json:"problems"`
	Decision *policyDecision `json:"decision,omitempty"`
}

type policyProblem struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Message string `json:"message"`
	Warning bool   `json:"warning"`
}

type policyDecision struct {
	Allowed bool   `json:"allowed"`
	Doubt   bool   `json:"doubt"`
	File    string `json:"file"`
	Line    int    `json:"line"`
	Rule    string `json:"rule"`
	Reason  string `json:"reason"`
}

func policyCheckCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "check [PATH]", Short: "Validate policy files, and show which line decides a request", Args: takes(0, 1),
		Long: `Validate a policy file or a folder of them; by default, those of this host's node.
Given a caller, also show which line decides its request. --config names a node's
server.cfg, for its default policy and allow_unconfigured.

Exits 1 if a file is broken, and 2 if the request is denied.`,
		Example: `  mco policy check policies/
  mco policy check policies/service.policy --caller cert=alice --action restart --facts facts.yaml
  mco policy check --caller cert=alice --secret sdb://vault/secret/db/password`,
	}
	var q policyQuestion
	flags := cmd.Flags()
	flags.StringVar(&q.Caller, "caller", "", "the caller's `ID`, such as cert=alice")
	flags.StringVar(&q.Agent, "agent", "", "the `AGENT` (default: by the name of PATH)")
	flags.StringVar(&q.Action, "action", "", "the `ACTION`")
	flags.StringVar(&q.secret, "secret", "", "a `REFERENCE` for secrets.policy to decide, in place of an action")
	flags.StringVar(&q.factsFile, "facts", "", "the node's facts, in this YAML or JSON `FILE`")
	flags.StringVar(&q.classesFile, "classes", "", "the node's classes, in this `FILE`")
	flags.StringVar(&q.identity, "identity", "", "the node's `NAME`")
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path, options, err := a.policyOptions(strings.Join(args, ""))
		if err != nil {
			return err
		}
		files, problems, err := policies.Check(path)
		if err != nil {
			return err
		}
		if len(files) == 0 && q == (policyQuestion{}) {
			return fmt.Errorf("%s has no AGENT.policy file", path)
		}
		report := policyReport{Files: append([]string{}, files...), Problems: []policyProblem{}}
		for _, p := range problems {
			report.Problems = append(report.Problems, policyProblem(p))
		}
		if q != (policyQuestion{}) {
			if name, isPolicy := strings.CutSuffix(filepath.Base(path), ".policy"); isPolicy && q.secret == "" {
				if q.Agent = cmp.Or(q.Agent, name); q.Agent != name {
					return usageError(cmd, fmt.Errorf("%s is not the policy of %s; name its folder", path, q.Agent))
				}
			}
			if report.Decision, err = q.decide(policies.Open(options)); err != nil {
				return usageError(cmd, err)
			}
		}
		if *asJSON {
			err = a.printJSON(report)
		} else {
			err = a.paragraph(a.policyText(report, q))
		}
		return cmp.Or(err, exit(report.exitCode()))
	}
	return cmd
}

// policyOptions returns what to check, and how a node would read it. A path
// without --config is judged by the default settings.
func (a *app) policyOptions(path string) (string, policies.Options, error) {
	var options policies.Options
	if path == "" || a.configFile != "" {
		cfg, err := a.configOf(config.Node)
		if err != nil {
			return "", options, fmt.Errorf("name a policy file or folder, or a node's server.cfg with --config: %w", err)
		}
		options = policies.Options{
			AllowUnconfigured: config.PolicyAllowUnconfigured.Get(cfg),
			EnableDefault:     config.PolicyEnableDefault.Get(cfg),
			DefaultName:       config.PolicyDefaultName.Get(cfg),
		}
		if path = cmp.Or(path, filepath.Join(cfg.Dir(), "policies")); !config.Authorization.Get(cfg) {
			a.warn(cfg.Source(config.Authorization) + ": rpcauthorization is off, so this node applies no action policy")
		}
	}
	info, err := os.Stat(path)
	if options.Dir = path; err == nil && !info.IsDir() {
		options.Dir = filepath.Dir(path)
	}
	return path, options, err
}

func (q policyQuestion) decide(store *policies.Store) (*policyDecision, error) {
	node, err := q.node()
	if err != nil {
		return nil, err
	}
	var decision policies.Decision
	switch {
	case !strings.Contains(q.Caller, "="):
		return nil, errors.New("give --caller as KIND=NAME, such as cert=alice")
	case q.secret != "" && q.Agent+q.Action == "":
		ref, err := secrets.ParseRef(q.secret)
		if err != nil {
			return nil, err
		}
		decision = store.DecideSecret(q.Caller, ref.Path(), node)
	case q.secret == "" && q.Agent != "" && q.Action != "":
		q.Node = node
		decision = store.Decide(q.Request)
	default:
		return nil, errors.New("give --agent and --action, or else --secret")
	}
	return (*policyDecision)(&decision), nil
}

// node returns nil if nothing is known of one, so that a rule which needs it says so.
func (q policyQuestion) node() (*filter.Node, error) {
	if q.factsFile+q.classesFile+q.identity == "" {
		return nil, nil
	}
	known, err := parseFile(q.factsFile, facts.Parse)
	if err != nil {
		return nil, err
	}
	classes, err := parseFile(q.classesFile, factsource.ParseClasses)
	return &filter.Node{Identity: q.identity, Facts: known, Classes: classes}, err
}

// parseFile returns the zero value if path is empty.
func parseFile[T any](path string, parse func([]byte) (T, error)) (parsed T, err error) {
	if path == "" {
		return parsed, nil
	}
	text, err := textfile.Read(path)
	if err != nil {
		return parsed, err
	}
	if parsed, err = parse(text); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return parsed, err
}

func (r policyReport) exitCode() int {
	switch {
	case slices.ContainsFunc(r.Problems, func(p policyProblem) bool { return !p.Warning }):
		return 1
	case r.Decision != nil && !r.Decision.Allowed:
		return 2
	}
	return 0
}

func (a *app) policyText(r policyReport, q policyQuestion) string {
	var b strings.Builder
	warnings := 0
	for _, p := range r.Problems {
		if b.WriteString(printable.Line(policies.Problem(p).String()) + "\n"); p.Warning {
			warnings++
		}
	}
	fmt.Fprintf(&b, "%s checked: %s, %s\n", count(len(r.Files), "file"), count(len(r.Problems)-warnings, "error"), count(warnings, "warning"))
	if d := r.Decision; d != nil {
		verdict := a.stdout.paint(red, "denied")
		if d.Allowed {
			verdict = a.stdout.paint(green, "allowed")
		}
		fmt.Fprintf(&b, "\n%s: %s\n%s", verdict, printable.Line(d.Reason), indented(printable.Line(d.Rule), "    "))
		if d.Doubt && r.exitCode() != 1 && q.factsFile+q.classesFile == "" {
			b.WriteString("Describe the node with --facts and --classes.\n")
		}
	}
	return b.String()
}
