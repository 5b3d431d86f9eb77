package mco

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// innerOperator matches a shell operator between other characters, as in a|b or in a URL's query.
// It does not match a redirection such as 2>err.
var innerOperator = regexp.MustCompile(`^[^;|&<>]*[^;|&<>0-9][0-9]*[;|&<>]+[^;|&<>]|^[0-9]+[;|&]+[^;|&<>]`)

// changesWhenJoined says what the node's shell would do to a word of a command of several words.
// It returns "" if the word arrives as it is, or is an operator, a variable or a wildcard, which an
// operator quotes so that the node's shell acts on it.
func changesWhenJoined(word string) string {
	switch {
	case word == "":
		return "is empty, so the node's shell would not see it"
	case strings.ContainsFunc(word, unicode.IsSpace):
		return "has white space in it, so the node's shell would split it"
	case strings.ContainsAny(word, `'"`):
		return "has a quote in it, which the node's shell would act on"
	case innerOperator.MatchString(word):
		return "has one of ; | & < > in it, so the node's shell would split it"
	}
	return ""
}

// checkJoin refuses a shell command of several words if joining them would change one. It shows
// the command line both ways: with each such word as one argument, and as text for the node's shell.
func checkJoin(path string, args []argument) error {
	var flags []argument
	var words, quoted []string
	problem := ""
	for _, arg := range args {
		switch {
		case arg.isDashes():
		case arg.isFlag && arg.flag == nil:
			return nil // The flag parser reports it, and the next word may be its value.
		case arg.isFlag:
			flags = append(flags, arg)
		default:
			word := arg.typed[0]
			words = append(words, word)
			if change := changesWhenJoined(word); change != "" {
				word = singleQuote(word)
				if problem == "" {
					problem = fmt.Sprintf("word %d of the command %s", len(words), change)
				}
			}
			quoted = append(quoted, word)
		}
	}
	if problem == "" || len(words) < 2 {
		return nil
	}
	start := spell(path, flags, nil)
	return fmt.Errorf("%s; nothing was sent\nIf it is one argument: %s %s\nIf it is text for that shell: %[2]s %[4]s",
		problem, start, quoteCommand(quoted), quoteCommand(words))
}

// quoteCommand joins words, and quotes the result as one word for the operator's shell.
func quoteCommand(words []string) string {
	command := strings.Join(words, " ")
	if strings.Contains(command, "'") && !strings.ContainsAny(command, "\"$`\\!") {
		return `"` + command + `"`
	}
	return singleQuote(command)
}

func singleQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// joinCommand joins the words of a shell command with spaces. [checkJoin] has accepted them.
func joinCommand(words []string) (string, error) {
	if !slices.ContainsFunc(words, func(word string) bool { return strings.TrimSpace(word) != "" }) {
		return "", usageError(errors.New("the command is empty"))
	}
	return strings.Join(words, " "), nil
}
