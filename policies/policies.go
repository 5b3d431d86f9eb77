// Package policies decides who may run what on a node, from files in
// MCollective's actionpolicy format. A [Store] answers requests, and [Check]
// lists a file's mistakes.
//
// Errors deny. If a file cannot be read, a line cannot be parsed or a condition cannot
// be evaluated, the request is refused and the [Decision] names the file and line.
package policies

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/filter"
	"example.org/muster/internal/base/taskname"
)

const (
	extension   = ".policy"
	secretsName = "secrets"
	groupsName  = "groups"
	defaultName = "default"
)

// Options say where a node's policies are and what happens without one.
type Options struct {
	// Dir holds AGENT.policy files, secrets.policy, kill.policy and groups.
	Dir string
	// AllowUnconfigured allows what no file, or no line of a file, decides.
	AllowUnconfigured bool
	// EnableDefault applies DefaultName's policy to agents that have none.
	EnableDefault bool
	// DefaultName is "default" if empty.
	DefaultName string
}

// A Request asks whether a caller may run an action.
type Request struct {
	Caller, Agent, Action string
	// CallerKey is the fingerprint of the caller's key, in the form of [Signer.Key]. If it is empty,
	// no approval counts, and a key= caller matches in a deny rule and not in an allow rule.
	CallerKey string
	// Reason is the reason that the caller signed with the request.
	Reason string
	// Approvers lists those whose approvals of this request have been verified. It may hold the
	// caller, or one person several times.
	Approvers []Signer
	// Rejecter, unless zero, has rejected this request. No approval then counts for a group that names them.
	Rejecter Signer
	// Node is what the rules' facts and classes are matched against. If it is
	// nil, a rule that needs it denies.
	Node *filter.Node
	// Inputs is what rules on inputs test. If it is nil, an allow rule on inputs does not
	// match, and a deny rule does.
	Inputs *Inputs

	isKill bool
	// isAtBest is true if the request is taken to have a reason and every approval that it could get.
	isAtBest bool
}

func (r Request) signer() Signer { return Signer{ID: r.Caller, Key: r.CallerKey} }

// A Decision is the answer to a request. The zero Decision denies.
type Decision struct {
	Allowed bool
	// Doubt is true if the request was denied because of an error and not by a rule: a file
	// is broken, or a condition could not be evaluated.
	Doubt bool
	// File and Line say where the answer came from. File is empty if there is
	// no policy, and Line is 0 if no one line decided.
	File string
	Line int
	// Rule is the deciding line as written, if there is one.
	Rule string
	// Reason explains the answer to a person, with the file and line.
	Reason string
	// TestedInputs is true if the request reached a rule on inputs. The action must then get
	// the inputs that the rule saw, which are those of [agents.Action.Canonical].
	TestedInputs bool
	// Needs is not zero if the request was denied for want of approvals or a reason that it could get.
	Needs Needs
}

// A Store decides requests by the policy files, and notices when they change. It is
// safe for concurrent use.
type Store struct {
	options  Options
	policies cache[policy]
	groups   cache[groups]
}

// Open returns a Store. It reads nothing until the first request.
func Open(options Options) *Store {
	options.DefaultName = cmp.Or(options.DefaultName, defaultName)
	return &Store{
		options:  options,
		policies: cache[policy]{parse: parsePolicy},
		groups:   cache[groups]{parse: parseGroups},
	}
}

// Decide applies the agent's policy, or else the default policy if that is
// enabled, or else AllowUnconfigured. Only task.policy can allow a task.
func (s *Store) Decide(req Request) Decision {
	if taskname.Is(req.Agent, req.Action) {
		return s.decideTask(req)
	}
	names := []string{req.Agent}
	if s.options.EnableDefault {
		names = append(names, s.options.DefaultName)
	}
	for _, name := range names {
		if !isName(name) || strings.EqualFold(name, secretsName) {
			return Decision{Doubt: true, Reason: fmt.Sprintf("%.64q cannot be the name of an action policy", name)}
		}
		if file := s.policies.get(s.path(name)); file != nil {
			return s.apply(file, req, s.options.AllowUnconfigured)
		}
	}
	missing := "there is no " + s.path(req.Agent)
	if s.options.EnableDefault {
		missing += " or " + s.options.DefaultName + extension
	}
	if s.options.AllowUnconfigured {
		return Decision{Allowed: true, Reason: missing + ", and allow_unconfigured is on"}
	}
	return Decision{Reason: missing + ", and an agent with no policy is denied"}
}

// DecideSecret says whether a request may have the node resolve the secret "PROFILE/KEY". Only
// secrets.policy can allow that. The request's agent, action and inputs play no part.
func (s *Store) DecideSecret(req Request, profileSlashKey string) Decision {
	steps := strings.FieldsFunc(profileSlashKey, func(r rune) bool { return r == '/' || r == '\\' })
	if slices.Contains(steps, "..") || slices.Contains(steps, ".") {
		return Decision{
			Doubt:  true,
			Reason: `a secret's key cannot have "." or ".." as a step, since that could lead out of what a rule names`,
		}
	}
	path := s.path(secretsName)
	file := s.policies.get(path)
	if file == nil {
		return Decision{Reason: "there is no " + path + ", and only that file can allow a secret"}
	}
	req.Action, req.Inputs = profileSlashKey, nil
	return s.apply(file, req, false)
}

func (s *Store) path(name string) string { return filepath.Join(s.options.Dir, name+extension) }

func (s *Store) apply(file *parsed[policy], req Request, allowUndecided bool) Decision {
	if problem, broken := file.firstError(); broken {
		return problem.denial()
	}
	var members groups
	if file.content.usesGroups {
		if groupsFile := s.groups.get(filepath.Join(s.options.Dir, groupsName)); groupsFile != nil {
			if problem, broken := groupsFile.firstError(); broken {
				return problem.denial()
			}
			members = groupsFile.content
		}
		missing := report{path: file.path}
		checkGroups(file.content, members, &missing)
		if problem, broken := missing.firstError(); broken {
			return problem.denial()
		}
	}
	m := matcher{file: file, req: req, members: members, review: inputReview{given: req.Inputs}}
	return m.decide(allowUndecided)
}
