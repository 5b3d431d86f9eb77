package console

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"example.org/muster/client"
	"example.org/muster/internal/base/shellword"
)

const (
	// mostNodesInCommand is the longest list of nodes that a command spells out.
	mostNodesInCommand = 200
	// nodeListFile is the file in which a command expects a longer list.
	nodeListFile = "nodes.txt"
)

// A shellCommand builds the mco command that does what a form does, for a POSIX shell.
type shellCommand struct {
	name      string   // Such as "mco rpc".
	pipe      string   // What comes before the name, quoted.
	arguments []string // Quoted.
	flags     []string // Quoted.
	// needsDashes is set if an argument looks like a flag.
	needsDashes bool
	// Variables names the shell variables that stand in for sensitive inputs.
	Variables []string
	// NeedsNodeList is set if the command reads its targets from nodeListFile.
	NeedsNodeList bool
}

func (c *shellCommand) argument(text string) {
	c.needsDashes = c.needsDashes || strings.HasPrefix(text, "-")
	c.arguments = append(c.arguments, shellword.Quote(text))
}

// flag adds a flag with a value, unless the value is empty.
func (c *shellCommand) flag(name, value string) {
	switch {
	case value == "":
	case strings.HasPrefix(value, "-"):
		c.flags = append(c.flags, name+"="+shellword.Quote(value))
	default:
		c.flags = append(c.flags, name, shellword.Quote(value))
	}
}

func (c *shellCommand) toggle(name string, on bool) {
	if on {
		c.flags = append(c.flags, name)
	}
}

// inputs adds NAME=VALUE for each input. A sensitive value is replaced by a variable, and the shell
// refuses to run the command while that is unset.
func (c *shellCommand) inputs(values map[string]string, sensitive func(name string) bool) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !sensitive(name) {
			c.argument(name + "=" + values[name])
			continue
		}
		variable := "INPUT_" + strings.Map(variableRune, name)
		for slices.Contains(c.Variables, variable) {
			variable += "_"
		}
		c.Variables = append(c.Variables, variable)
		c.argument(name + "=")
		c.arguments[len(c.arguments)-1] += `"${` + variable + `:?}"`
	}
}

func variableRune(r rune) rune {
	if r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
		return unicode.ToUpper(r)
	}
	return '_'
}

// selection adds the flags that select targets.
func (c *shellCommand) selection(sel client.Selection) {
	spec := sel.Filter
	for _, kind := range []struct {
		flag  string
		terms []string
	}{
		{"-F", spec.Facts}, {"-C", spec.Classes}, {"-A", spec.Agents},
		{"-I", spec.Identities}, {"-W", spec.With}, {"-S", spec.Select},
	} {
		for _, term := range kind.terms {
			c.flag(kind.flag, term)
		}
	}
	c.toggle("--all", sel.All)
	switch {
	case len(sel.Nodes) > mostNodesInCommand:
		c.NeedsNodeList = true
		c.flag("--nodes", nodeListFile)
	case sel.Nodes != nil:
		c.pipe = `printf '%s\n' ` + shellword.Join(sel.Nodes...) + " | "
		c.flags = append(c.flags, "--nodes", "-")
	}
}

func (c *shellCommand) String() string {
	words := slices.Concat(c.arguments, c.flags)
	if c.needsDashes {
		words = slices.Concat(c.flags, []string{"--"}, c.arguments)
	}
	return c.pipe + c.name + " " + strings.Join(words, " ")
}
