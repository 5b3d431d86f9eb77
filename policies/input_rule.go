package policies

import (
	"errors"
	"fmt"
	"slices"

	"example.org/muster/filter"
)

// checkInputTests refuses the tests of inputs that cannot work.
func (r *rule) checkInputTests(policyName string) error {
	for _, test := range r.inputTests {
		switch {
		case policyName == secretsName:
			return errors.New("a rule on secrets cannot test inputs; test them in the agent's policy")
		case test.Name == "":
			return errors.New("input() needs an input's name")
		case test.Field != valueField && test.Field != existsField:
			return fmt.Errorf("input() has the fields exists and value, and no %.32q", test.Field)
		}
	}
	// The other alternative could admit no input, and a node of release 1.0 would let it allow any.
	if r.allow && len(r.inputTests) > 0 && !r.condition.AlwaysTestsAnInput() {
		return errors.New(`one side of an "or" tests inputs and the other does not; write two rules`)
	}
	return nil
}

// An inputMatch is the result of a rule on inputs.
type inputMatch struct {
	holds bool
	// trouble says which input kept an allow rule from holding, or made a deny rule hold. It is
	// empty if the rule does not apply on this node. It never has a value.
	trouble string
	// isClose is true if an allow rule failed only because the call has a further input.
	isClose bool
}

// matchInputs evaluates a rule that tests inputs. call is nil if they are unknown or not valid.
func (r *rule) matchInputs(node *filter.Node, call *callInputs) (inputMatch, error) {
	settled := r.strict.WithInputs(func(test filter.InputTest) bool { return call.passes(test, r.allow) })
	if uses := settled.Uses(); node == nil && len(uses.Facts)+len(settled.Calls()) == 0 && !uses.Classes {
		node = &filter.Node{}
	}
	holds, err := evaluate(settled, node)
	switch {
	case err != nil || !holds && !r.allow:
		return inputMatch{}, err
	case !r.allow:
		return inputMatch{holds: true, trouble: call.describe(settled.DecidingInputs(node, true), "refuses")}, nil
	case holds:
		name, found := call.firstUnadmitted(settled.DecidingInputs(node, true))
		if found {
			return inputMatch{trouble: fmt.Sprintf("does not allow the input %.64q", name), isClose: true}, nil
		}
		return inputMatch{holds: true}, nil
	}
	// The explanation runs no data function, so that it tells the caller nothing of their results.
	withoutData := *node
	withoutData.Data = nil
	atBest, err := r.strict.WithInputs(func(filter.InputTest) bool { return true }).Match(&withoutData)
	if err != nil || atBest == filter.No {
		return inputMatch{}, err
	}
	return inputMatch{trouble: call.describe(settled.DecidingInputs(&withoutData, false), "does not allow")}, nil
}

// describe says what a rule has against the inputs of these tests. It prefers one that the call has.
func (c *callInputs) describe(tests []filter.InputTest, verb string) string {
	if len(tests) == 0 {
		return ""
	}
	if c == nil {
		return "tests inputs, and this request has none that are valid for the action"
	}
	given := slices.IndexFunc(tests, func(test filter.InputTest) bool {
		input, _ := c.find(test.Name)
		return input != nil
	})
	if given < 0 {
		return fmt.Sprintf("needs the input %.64q", tests[0].Name)
	}
	test := tests[given]
	input, known := c.find(test.Name)
	switch {
	case !known || input.isSecret && test.Field == valueField:
		return fmt.Sprintf("cannot test the input %.64q, because it is a secret", test.Name)
	case test.Field == existsField:
		return fmt.Sprintf("%s the input %.64q", verb, test.Name)
	}
	return fmt.Sprintf("%s this value of the input %.64q", verb, test.Name)
}

// An inputReview follows one request through the rules that test its inputs.
type inputReview struct {
	given  *Inputs
	call   *callInputs
	tested bool
	// note names the input that is the likeliest reason for a denial.
	note        string
	noteIsClose bool
}

// holds evaluates a rule. It reads the inputs when the first rule tests them.
func (v *inputReview) holds(r *rule, node *filter.Node) (bool, error) {
	if len(r.inputTests) == 0 {
		return evaluate(r.strict, node)
	}
	if !v.tested {
		v.call, v.tested = v.given.read(), true
	}
	match, err := r.matchInputs(node, v.call)
	if match.trouble != "" && (v.note == "" || match.holds || match.isClose && !v.noteIsClose) {
		v.note, v.noteIsClose = fmt.Sprintf("; line %d %s", r.line, match.trouble), match.isClose
	}
	return match.holds, err
}

// holdsQuietly is like holds, but adds nothing to the explanation.
func (v *inputReview) holdsQuietly(r *rule, node *filter.Node) (bool, error) {
	note, noteIsClose := v.note, v.noteIsClose
	holds, err := v.holds(r, node)
	v.note, v.noteIsClose = note, noteIsClose
	return holds, err
}

// explain adds what the review found to a decision.
func (v *inputReview) explain(d Decision) Decision {
	d.TestedInputs = v.tested
	if !d.Allowed && !d.Doubt && d.Needs == (Needs{}) {
		d.Reason += v.note
	}
	return d
}
