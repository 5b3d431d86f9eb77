package protocol

import (
	"fmt"
	"slices"
)

// A Feature names something that a call can ask for and that nodes of an earlier
// release do not understand. It must be a valid name, and never changes once it
// has been released.
type Feature string

// VersionOrder is the feature of a node that orders a version with a release, letters or
// an epoch as a version. Whether a call needs it depends on the node's facts, so the
// roster decides that; see [Entry].
const VersionOrder Feature = "version-order"

// LooseFilters is the feature of a node that reads escaped quotes in a filter, and ignores the case
// of a data function's name. The roster refuses a filter that needs it of a node without it.
const LooseFilters Feature = "loose-filters"

// sourceMode is the feature of a node that gives a new file the permissions of its source. An
// earlier node can only set a mode on new and existing files alike, so no input stands in for it.
const sourceMode Feature = "source-mode"

// reasonFeature is the feature of a node that reads [Call.Reason].
const reasonFeature Feature = "reason"

// MaxFeatures bounds the features that one node may declare.
const MaxFeatures = 256

// A featureRule says which calls need a feature.
type featureRule struct {
	name     Feature
	neededBy func(*Call) bool
}

// featureRules lists every feature that this release's nodes have. To add a field
// to [Call], make it absent from the JSON when it is not used, and add a line here:
//
//	{"locks", func(c *Call) bool { return len(c.Locks) > 0 }},
//
// Nodes then declare the feature, and clients send a call that needs it only to
// those nodes. Everything in version 1 of the protocol needs no feature.
func featureRules() []featureRule {
	return []featureRule{
		// One line for each feature.
		{"locks", func(c *Call) bool { return len(c.Locks) > 0 }},
		{"approvals", func(c *Call) bool { return c.Proposal != nil }},
		{"file-trees", givesInput("filemgr", "tree", "recursive", "parts")},
		{sourceMode, givesInput("filemgr", "new_mode")},
		{BinaryReplies, func(c *Call) bool { return c.Binary }},
		{"kill", func(c *Call) bool { return c.Kill != nil }},
		{reasonFeature, func(c *Call) bool { return c.Reason != "" }},
	}
}

// givesInput returns the rule for calls that give a standard agent one of its newer inputs.
func givesInput(agent string, inputs ...string) func(*Call) bool {
	return func(c *Call) bool {
		return c.Agent == agent && slices.ContainsFunc(inputs, func(name string) bool { return c.Inputs[name] != nil })
	}
}

// Features returns the features that a node of this release declares.
func Features() []Feature {
	all := []Feature{VersionOrder, LooseFilters}
	for _, rule := range featureRules() {
		all = append(all, rule.name)
	}
	return all
}

// Needs returns the features that a node must have to be sent the call.
func (c *Call) Needs() []Feature {
	var needed []Feature
	for _, rule := range featureRules() {
		if rule.neededBy(c) {
			needed = append(needed, rule.name)
		}
	}
	return needed
}

// Capabilities are a node's version, features and limits, as the node declared them.
// The zero value means that they are not known, and has no feature.
type Capabilities struct {
	Version   string    `json:"version,omitempty"`
	Features  []Feature `json:"features,omitempty"`
	AgeLimits AgeLimits `json:"age_limits,omitzero"`
}

// Require returns an error that names the first of the features that c lacks.
func (c Capabilities) Require(features []Feature) error {
	for _, feature := range features {
		if slices.Contains(c.Features, feature) {
			continue
		}
		if c.Version == "" {
			return fmt.Errorf("the call needs the feature %q, and this node's version and features are not known; "+
				"upgrade the brokers and the node%s", feature, feature.alternative())
		}
		return fmt.Errorf("the call needs the feature %q, which this node (version %.128s) does not declare; "+
			"upgrade the node, and its broker first%s", feature, c.Version, feature.alternative())
	}
	return nil
}

// alternative ends a message with the way to do without a feature, if there is one.
func (f Feature) alternative() string {
	switch f {
	case sourceMode:
		return ", or give the file's permissions with --mode"
	case reasonFeature:
		return ", or call it without a reason"
	}
	return ""
}

// SetCapabilities records the capabilities of one of the selection's entries. A
// fleet runs few releases, so the selection holds each distinct value once.
func (s *RosterAnswer) SetCapabilities(e *Entry, c Capabilities) {
	i := slices.IndexFunc(s.Capabilities, func(known Capabilities) bool {
		return known.Version == c.Version && known.AgeLimits == c.AgeLimits && slices.Equal(known.Features, c.Features)
	})
	if i < 0 {
		i = len(s.Capabilities)
		s.Capabilities = append(s.Capabilities, c)
	}
	e.Capabilities = i + 1
}

// CapabilitiesOf returns the capabilities of one of the selection's entries. They
// are zero if the selection does not say, as when its broker predates features.
func (s *RosterAnswer) CapabilitiesOf(e Entry) Capabilities {
	if e.Capabilities < 1 || e.Capabilities > len(s.Capabilities) {
		return Capabilities{}
	}
	return s.Capabilities[e.Capabilities-1]
}
