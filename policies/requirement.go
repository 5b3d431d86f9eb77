package policies

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// MaxApprovals is the most approvals that a rule can require.
const MaxApprovals = 16

// Needs says what a request lacks for the "allow with" rule that denied it. It is zero for any
// other decision.
type Needs struct {
	// Approvals is how many members of Group the rule requires, and Approved how many of them have
	// approved. All three are zero if approvals are not what the request lacks.
	Approvals int    `json:"approvals,omitempty"`
	Approved  int    `json:"approved,omitempty"`
	Group     string `json:"group,omitempty"`
	// Reason is true if the rule requires a reason and the request gives none.
	Reason bool `json:"reason,omitempty"`
}

// String returns a phrase such as "a reason and the approval of 1 member of sre".
func (n Needs) String() string {
	var parts []string
	if n.Reason {
		parts = append(parts, "a reason")
	}
	switch {
	case n.Approvals == 1:
		parts = append(parts, "the approval of 1 member of "+n.Group+" other than the caller")
	case n.Approvals > 1:
		parts = append(parts, fmt.Sprintf("the approval of %d members of %s other than the caller", n.Approvals, n.Group))
	}
	text := strings.Join(parts, " and ")
	if n.Approved > 0 {
		text += fmt.Sprintf(", and has %d", n.Approved)
	}
	return text
}

// A requirement is what follows "allow with" in a rule.
type requirement struct {
	approvals int
	group     string
	reason    bool
}

// parseRequirement reads the words after "allow with": "N of GROUP", "reason", or both joined by "and".
func parseRequirement(words []string) (requirement, error) {
	var r requirement
	for {
		switch {
		case !r.reason && len(words) > 0 && strings.EqualFold(words[0], "reason"):
			r.reason, words = true, words[1:]
		case r.approvals == 0 && len(words) > 2 && strings.EqualFold(words[1], "of"):
			count, err := strconv.Atoi(words[0])
			if err != nil || count < 1 || count > MaxApprovals {
				return r, fmt.Errorf("the number of approvals is from 1 to %d, and not %.32q", MaxApprovals, words[0])
			}
			if !isName(words[2]) {
				return r, fmt.Errorf("%.64q is not a group's name; list the approvers in the file groups", words[2])
			}
			r.approvals, r.group, words = count, words[2], words[3:]
		default:
			return r, errRequirement
		}
		if len(words) == 0 {
			return r, nil
		}
		if !strings.EqualFold(words[0], "and") {
			return r, errRequirement
		}
		words = words[1:]
	}
}

var errRequirement = errors.New(`expected "allow with N of GROUP", "allow with reason" or ` +
	`"allow with N of GROUP and reason", with spaces between the words and then a tab`)

// lacking returns what a request lacks.
func (r requirement) lacking(req Request, members groups) Needs {
	needs := Needs{Reason: r.reason && !req.isAtBest && IsBlank(req.Reason)}
	if r.approvals == 0 {
		return needs
	}
	approved := 0
	// Without the caller's key, an approver could be the caller under another name.
	if req.CallerKey != "" && !req.isKill && !req.Rejecter.isIn(members[r.group]) {
		approved = countPersons(req.signer(), req.Approvers, members[r.group])
		if req.isAtBest {
			approved = countOthers(req.signer(), members[r.group])
		}
	}
	if approved < r.approvals {
		needs.Approvals, needs.Approved, needs.Group = r.approvals, approved, r.group
	}
	return needs
}

// IsBlank reports whether a reason has no visible letter or digit. Such a reason meets no rule.
func IsBlank(reason string) bool {
	return !strings.ContainsFunc(reason, func(r rune) bool {
		return (unicode.IsLetter(r) || unicode.IsDigit(r)) && !unicode.Is(unicode.Other_Default_Ignorable_Code_Point, r)
	})
}

// denialFor returns the decision of an "allow with" rule for a request that lacks something.
func (r *rule) denialFor(needs Needs, path string, req Request, members groups) Decision {
	d := Decision{File: path, Line: r.line, Rule: r.text, Needs: needs}
	d.Reason = fmt.Sprintf("denied by the rule at %s:%d, which needs %s", path, r.line, needs)
	switch {
	case needs.Approvals == 0:
	case req.isKill:
		d.Needs = Needs{}
		d.Reason += "; a kill cannot be proposed"
	case members[needs.Group] == nil:
		d.Needs = Needs{}
		d.Reason += "; there is no such group"
	case req.CallerKey == "":
		d.Needs = Needs{}
		d.Reason += "; this request cannot have approvals, which need the native protocol and x509 or sshkey"
	}
	return d
}
