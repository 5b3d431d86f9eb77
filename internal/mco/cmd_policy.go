package mco

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.org/muster/agents"
	"example.org/muster/client"
	"example.org/muster/facts"
	"example.org/muster/filter"
	"example.org/muster/internal/agent/catalog"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/taskname"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/factsource"
	"example.org/muster/policies"
	"example.org/muster/policies/policytest"
)

// A policyQuery is the request that mco policy check is asked to decide.
type policyQuery struct {
	policytest.Query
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

	TestedInputs bool           `json:"tested_inputs"`
	Needs        policies.Needs `json:"needs,omitzero"`
}

func newPolicyCommand(a *app) *cobra.Command {
	return parent("policy", "Check and test policy files",
		newPolicyCheckCommand(a), newPolicyTestCommand(a), newPolicyWhoamiCommand(a))
}

type policyCheckOptions struct {
	query               policyQuery
	json                bool
	fleet               bool
	inputs, schemaFiles []string
	modulePath          []string
}

func newPolicyCheckCommand(a *app) *cobra.Command {
	var opts policyCheckOptions
	cmd := &cobra.Command{
		Use:   "check [PATH]",
		Short: "Validate policy files, and show which line decides a request",
		Long: `Validate a policy file or a folder of them; by default, those of this host's node.
Warn of misspelt actions, inputs and data functions, of rules on inputs and approvals
that a caller can get round, and of callers who lose an agent because its own file
replaces the default policy.
Given a caller, also show which line decides its request. --config names a node's
server.cfg, for its default policy and allow_unconfigured.

Exits 1 if a file is broken, and 2 if the request is denied.`,
		Example: `  mco policy check policies/
  mco policy check policies/service.policy --caller cert=alice --action restart --facts facts.yaml
  mco policy check policies/service.policy --caller cert=deploy --action restart --input service=nginx
  mco policy check policies/shell.policy --caller cert=bob --action run --approver cert=alice --reason INC-1
  mco policy check --caller cert=alice --secret sdb://vault/secret/db/password`,
		Args: takes(0, 1),
		RunE: runWith(a, &opts, runPolicyCheck),
	}
	q := &opts.query
	flags := cmd.Flags()
	flags.StringVar(&q.Caller, "caller", "", "the caller's `ID`, such as cert=alice, or 'cert=alice key=SHA256:...'")
	flags.StringArrayVar(&q.Approvers, "approver", nil, "the `ID` of someone who has approved the call; may be repeated")
	flags.StringVar(&q.Reason, "reason", "", "the call's reason, as `TEXT`")
	flags.StringVar(&q.Agent, "agent", "", "the `AGENT` (default: by the name of PATH)")
	flags.StringVar(&q.Action, "action", "", "the `ACTION`")
	flags.StringArrayVar(&opts.inputs, "input", nil, "an input of the action, as `NAME=VALUE`; may be repeated")
	flags.StringArrayVar(&q.SecretInputs, "secret-input", nil, "the `NAME` of an input that is given as a secret")
	flags.StringArrayVar(&opts.schemaFiles, "schema", nil, "the schema of an agent of your own, in this JSON `FILE`")
	flags.StringArrayVar(&opts.modulePath, "modulepath", nil, "a `DIRECTORY` of modules whose tasks the nodes have")
	flags.StringVar(&q.Secret, "secret", "", "a `REFERENCE` for secrets.policy to decide, in place of an action")
	flags.BoolVar(&q.Kill, "kill", false, "have kill.policy decide a kill of another caller's --agent and --action")
	flags.StringVar(&q.factsFile, "facts", "", "the node's facts, in this YAML or JSON `FILE`")
	flags.StringVar(&q.classesFile, "classes", "", "the node's classes, in this `FILE`")
	flags.StringVar(&q.identity, "identity", "", "the node's `NAME`")
	flags.BoolVar(&opts.fleet, "fleet", false, "also know the actions of the agents that the fleet's nodes have")
	addJSONFlag(cmd, &opts.json)
	return cmd
}

func runPolicyCheck(ctx context.Context, a *app, opts policyCheckOptions, args []string) error {
	path, options, err := a.policyOptions(strings.Join(args, ""))
	if err != nil {
		return err
	}
	site := policies.Site{Actions: catalog.Actions(), Functions: catalog.Functions()}
	site.AllowUnconfigured = options.AllowUnconfigured
	site.Schemas, err = policytest.Schemas(opts.schemaFiles...)
	if err != nil {
		return err
	}
	err = policytest.AddTasks(site.Schemas, options.Dir, opts.modulePath...)
	if err != nil {
		return err
	}
	site = site.WithAgent(site.Schemas[taskname.Agent])
	// Without a node's configuration, a default policy that exists is taken to be in use.
	if options.EnableDefault || len(args) > 0 && a.configFile == "" {
		site.DefaultName = cmp.Or(options.DefaultName, "default")
	}
	if opts.fleet {
		if len(args) == 0 || a.configFile != "" {
			return usageError(errors.New("--fleet needs a PATH and no --config, which here names a node's file; " +
				"name the client's configuration with MCO_CONFIG"))
		}
		if err := a.addFleetActions(ctx, site); err != nil {
			return err
		}
	}
	files, problems, err := site.Check(path)
	if err != nil {
		return err
	}
	q := opts.query
	q.Inputs, err = parseInputs(opts.inputs)
	if err != nil {
		return usageError(err)
	}
	hasQuery := q.isGiven()
	if len(files) == 0 && !hasQuery {
		return fmt.Errorf("%s has no AGENT.policy file", path)
	}
	report := policyReport{Files: append([]string{}, files...), Problems: []policyProblem{}}
	for _, p := range problems {
		report.Problems = append(report.Problems, policyProblem(p))
	}
	if hasQuery {
		agent, isPolicyFile := strings.CutSuffix(filepath.Base(path), ".policy")
		if isPolicyFile && q.Secret == "" && !q.Kill {
			q.Agent = cmp.Or(q.Agent, agent)
			if q.Agent != agent {
				return usageError(fmt.Errorf("%s is not the policy of %s; name its folder", path, q.Agent))
			}
		}
		report.Decision, err = q.decide(policies.Open(options), site.Schemas)
		if err != nil {
			return usageError(err)
		}
	}
	if opts.json {
		err = a.printJSON(report)
	} else {
		err = a.paragraph(a.policyText(report, q))
	}
	return cmp.Or(err, exit(report.exitCode()))
}

// addFleetActions adds the actions of every agent in the roster, and the schemas that the site lacks.
func (a *app) addFleetActions(ctx context.Context, site policies.Site) error {
	actions := site.Actions
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	schemas, err := c.Schemas(ctx, client.Selection{}, "")
	for _, schema := range schemas {
		agent := schema.Metadata.Name
		known := site.Schemas[agent]
		known.Metadata.Name = agent
		for _, action := range schema.Actions {
			if !slices.ContainsFunc(known.Actions, func(k agents.Action) bool { return k.Name == action.Name }) {
				known.Actions = append(known.Actions, action)
			}
			if !slices.Contains(actions[agent], action.Name) {
				actions[agent] = append(actions[agent], action.Name)
			}
		}
		site.Schemas[agent] = known
	}
	return err
}

// policyOptions returns the path to check, and the options with which a node would read it. If a
// path is given without --config, the options are the defaults.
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
		path = cmp.Or(path, filepath.Join(cfg.Dir(), "policies"))
		if !config.Authorization.Get(cfg) {
			a.warn(cfg.Source(config.Authorization) + ": rpcauthorization is off, so this node applies no action policy")
		}
	}
	info, err := os.Stat(path)
	options.Dir = path
	if err == nil && !info.IsDir() {
		options.Dir = filepath.Dir(path)
	}
	return path, options, err
}

func (q policyQuery) isGiven() bool {
	texts := q.Caller + q.Agent + q.Action + q.Secret + q.Reason + q.identity + q.factsFile + q.classesFile
	return texts != "" || q.Kill || len(q.Inputs)+len(q.SecretInputs)+len(q.Approvers) > 0
}

func (q policyQuery) decide(store *policies.Store, schemas map[string]agents.Schema) (*policyDecision, error) {
	var err error
	q.Node, err = q.node()
	if err != nil {
		return nil, err
	}
	if !strings.Contains(q.Caller, "=") {
		return nil, errors.New("give --caller as KIND=NAME, such as cert=alice")
	}
	if q.Secret == "" && (q.Agent == "" || q.Action == "") {
		return nil, errors.New("give --agent and --action, or else --secret")
	}
	decision, err := q.Decide(store, schemas)
	return (*policyDecision)(&decision), err
}

// node returns the node that the flags describe. It returns nil if they describe none, so that a
// rule which needs a node reports that it cannot be decided.
func (q policyQuery) node() (*filter.Node, error) {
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

// parseFile reads and parses a file. It returns the zero value if path is empty.
func parseFile[T any](path string, parse func([]byte) (T, error)) (parsed T, err error) {
	if path == "" {
		return parsed, nil
	}
	text, err := textfile.Read(path)
	if err != nil {
		return parsed, err
	}
	parsed, err = parse(text)
	if err != nil {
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

func (a *app) policyText(r policyReport, q policyQuery) string {
	var b strings.Builder
	warnings := 0
	for _, p := range r.Problems {
		b.WriteString(printable.Line(policies.Problem(p).String()) + "\n")
		if p.Warning {
			warnings++
		}
	}
	fmt.Fprintf(&b, "%s checked: %s, %s\n",
		count(len(r.Files), "file"), count(len(r.Problems)-warnings, "error"), count(warnings, "warning"))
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
