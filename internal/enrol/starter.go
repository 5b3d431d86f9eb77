package enrol

import (
	"errors"

	"example.org/muster/internal/pki"
)

// StarterBundle is the folder, in the administrator's directory, that holds a new fleet's first bundle.
const StarterBundle = "bundle"

// ServicePolicy is the starter bundle's policy for the service agent, relative to that bundle.
const ServicePolicy = "policies/service.policy"

// LimitedRule returns a rule for [ServicePolicy] that lets an operator check and restart one service.
func LimitedRule(operator string) string {
	return "allow\t" + pki.CallerPrefix + operator + "\tstatus restart\tinput('service').value=nginx"
}

const fieldsComment = "# Fields are separated by tabs: callers, actions, facts, classes.\n"

// allowOnly returns the rules that allow one operator everything, and nobody else anything.
func allowOnly(operator string) string {
	return "policy default deny\nallow\t" + pki.CallerPrefix + operator + "\t*\t*\t*\n"
}

func firstPolicy(operator string) []byte {
	return []byte("# Judges every agent that has no policy file of its own.\n" + fieldsComment + allowOnly(operator))
}

// writeStarterBundle writes a bundle that allows the operator everything. It keeps existing files.
func (f configDir) writeStarterBundle(operator string) error {
	service := "# Judges the service agent, in place of default.policy.\n" + fieldsComment + allowOnly(operator) +
		"# This rule would let bob check and restart nginx, and nothing else:\n# " + LimitedRule("bob") + "\n"
	return errors.Join(
		f.writeNew(StarterBundle+"/policies/"+defaultPolicy, firstPolicy(operator)),
		f.writeNew(StarterBundle+"/"+ServicePolicy, []byte(service)),
	)
}
