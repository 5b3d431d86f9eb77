package mco

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.org/muster/internal/base/mask"
	"example.org/muster/internal/base/shellword"
)

// freeWordsKey annotates a command whose arguments are passed on to a program on the nodes. Its
// value is what those arguments are.
const (
	freeWordsKey = "free-words"
	shellCommand = "command"
	checkCommand = "check"
)

// An argument is one item of a command line: a plain word, "--", or a flag with its value.
type argument struct {
	typed  []string
	isFlag bool
	// flag is nil if mco has no such flag, or if its value is missing.
	flag *pflag.Flag
}

func (arg argument) isDashes() bool { return arg.isFlag && arg.typed[0] == "--" }
func (arg argument) isLong() bool   { return arg.flag != nil && strings.HasPrefix(arg.typed[0], "--") }

func (arg argument) is(name string) bool { return arg.flag != nil && arg.flag.Name == name }

// isFilter reports whether the argument is a filter, and not one at the end of a group such as -vF.
func (arg argument) isFilter() bool {
	if arg.flag == nil || !slices.Contains(arg.flag.Annotations[sectionKey], "Filters") {
		return false
	}
	return arg.isLong() || strings.HasPrefix(arg.typed[0], "-"+arg.flag.Shorthand)
}

// selects reports whether the argument says which nodes to call.
func (arg argument) selects() bool { return arg.isFilter() || arg.is("all") || arg.is("nodes") }

// isClassPattern reports whether the argument is -C with a value that starts with a slash.
func (arg argument) isClassPattern() bool {
	return arg.is("with-class") && strings.HasPrefix(strings.Join(arg.typed, ""), "-C/")
}

// splitArguments divides a command line as the flag parser would, without setting any flag.
func splitArguments(flags *pflag.FlagSet, words []string) (args []argument) {
	afterDashes := false
	for len(words) > 0 {
		word := words[0]
		arg := argument{typed: words[:1], isFlag: !afterDashes && len(word) > 1 && word[0] == '-'}
		if arg.isDashes() {
			afterDashes = true
		} else if arg.isFlag {
			flag, takesNext := lookupFlag(flags, word)
			if !takesNext {
				arg.flag = flag
			} else if len(words) > 1 {
				arg.flag, arg.typed = flag, words[:2]
			}
		}
		args = append(args, arg)
		words = words[len(arg.typed):]
	}
	return args
}

// lookupFlag returns the flag that a word names, or the last of a group such as -vq, and whether
// the next word is its value. The flag is nil if mco lacks any of them.
func lookupFlag(flags *pflag.FlagSet, word string) (flag *pflag.Flag, takesNext bool) {
	if long, isLong := strings.CutPrefix(word, "--"); isLong {
		name, _, hasValue := strings.Cut(long, "=")
		flag = flags.Lookup(name)
		return flag, flag != nil && flag.NoOptDefVal == "" && !hasValue
	}
	if strings.HasPrefix(word, "-test.") {
		return nil, false // The flag parser skips such words, which it takes for those of go test.
	}
	for rest := word[1:]; rest != ""; rest = rest[1:] {
		flag = flags.ShorthandLookup(rest[:1])
		if flag == nil || flag.NoOptDefVal == "" || strings.HasPrefix(rest[1:], "=") {
			return flag, flag != nil && len(rest) == 1
		}
	}
	return flag, false
}

// checkFreeWords refuses a command line on which mco would take, as a flag of its own, a word that
// may be meant for the program on the nodes, or whose words would not arrive whole. It runs before
// the flags are parsed.
func checkFreeWords(cmd *cobra.Command, words []string) error {
	kind := cmd.Annotations[freeWordsKey]
	if kind == "" {
		return nil
	}
	args := splitArguments(cmd.Flags(), words)
	first := slices.IndexFunc(args, func(arg argument) bool { return !arg.isFlag })
	if first < 0 {
		return nil
	}
	before, rest := args[:first], args[first:]
	if slices.ContainsFunc(before, func(arg argument) bool { return arg.is("help") }) {
		return nil
	}
	for i, arg := range rest {
		if kind == shellCommand && mayBelongToCommand(before, rest, i) || kind == checkCommand && isNegative(arg) {
			return cmd.FlagErrorFunc()(cmd, ambiguityError(cmd.CommandPath(), kind, before, rest, i))
		}
	}
	if kind != shellCommand {
		return nil
	}
	if err := checkJoin(cmd.CommandPath(), args); err != nil {
		return cmd.FlagErrorFunc()(cmd, err)
	}
	return nil
}

// isNegative reports whether an argument looks like a negative number. A check's arguments can
// start with a dash in no other way.
func isNegative(arg argument) bool { return arg.isFlag && unicode.IsDigit(rune(arg.typed[0][1])) }

// mayBelongToCommand reports whether rest[i] is a flag that could be the shell command's own. rest
// starts with the command's first word, and before holds the flags ahead of that.
func mayBelongToCommand(before, rest []argument, i int) bool {
	arg := rest[i]
	isWord := func(arg argument) bool { return !arg.isFlag }
	switch {
	case !arg.isFlag:
		return false
	case arg.flag == nil, arg.is("help"), slices.ContainsFunc(rest[i:], isWord):
		return true
	}
	oneWord := !slices.ContainsFunc(rest[1:], isWord)
	if oneWord && strings.ContainsFunc(rest[0].typed[0], unicode.IsSpace) {
		return false // The quotes show where the command ends.
	}
	// A command's option that is read as a filter seldom matches a node, so nothing runs. That does
	// not hold for a second -I, which adds to the first, for --all beside a filter, or for a
	// directory after -C, which reads as a pattern.
	switch {
	case !oneWord && !arg.isLong() && (slices.ContainsFunc(before, argument.selects) || arg.isClassPattern()):
		return true
	case arg.is("with-identity") && !arg.isLong():
		return !arg.isFilter() || slices.ContainsFunc(before, func(arg argument) bool { return arg.is("with-identity") })
	case arg.is("all") && slices.ContainsFunc(before, argument.isFilter):
		return true
	}
	belongsToMCO := arg.isFilter() || oneWord && arg.isLong()
	return !belongsToMCO
}

// ambiguityError shows the command line both ways: with rest[i] as the program's, and as mco's.
func ambiguityError(path, kind string, before, rest []argument, i int) error {
	// The filters and long flags at the end of the line stay mco's in both.
	end := len(rest)
	for end > i+1 && (rest[end-1].isFilter() || rest[end-1].isLong()) {
		end--
	}
	var flags, words []argument
	for _, arg := range rest {
		if arg.flag != nil {
			flags = append(flags, arg)
		} else if !arg.isDashes() {
			words = append(words, arg)
		}
	}
	theirs := spell(path, slices.Concat(before, rest[end:]), rest[:end])
	name, _, _ := strings.Cut(rest[i].typed[0], "=")
	text := fmt.Sprintf("%s comes after the %s's first word, so it could be the %[2]s's own; nothing was sent\n"+
		"If it is the %[2]s's: %s", name, kind, theirs)
	if rest[i].flag != nil || rest[i].isDashes() {
		text += "\nIf it is mco's: " + spell(path, slices.Concat(before, flags), words)
	}
	return errors.New(text)
}

// spell returns a command line with mco's flags first, and the program's words after "--".
func spell(path string, flags, words []argument) string {
	var line []string
	for _, arg := range slices.Concat(flags, []argument{{typed: []string{"--"}}}, words) {
		line = append(line, arg.withoutSecret()...)
	}
	return path + " " + shellword.Join(line...)
}

// withoutSecret returns the argument as it was typed, but masks the value of an --env, and that of
// a --secret unless it is a reference.
func (arg argument) withoutSecret() []string {
	if !arg.is("env") && !arg.is("secret") {
		return arg.typed
	}
	shown := slices.Clone(arg.typed)
	last := &shown[len(shown)-1]
	prefix := ""
	if len(shown) == 1 && arg.isLong() {
		prefix = (*last)[:strings.Index(*last, "=")+1]
	}
	name, value, found := strings.Cut(strings.TrimPrefix(*last, prefix), "=")
	isReference := strings.HasPrefix(value, "sdb://") || strings.HasPrefix(value, "data://")
	if found && !isReference {
		*last = prefix + name + "=" + mask.Marker
	} else if !found && arg.is("secret") {
		*last = prefix + mask.Marker
	}
	return shown
}
