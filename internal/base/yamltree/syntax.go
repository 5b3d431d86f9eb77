package yamltree

import (
	"fmt"
	"strings"
)

// syntaxError separates the line number from the library's message, and adds the likely
// cause if it is one that is hard to see in an editor.
func syntaxError(err error, text []byte) *Error {
	e := &Error{Reason: Syntax, Message: strings.TrimPrefix(err.Error(), "yaml: ")}
	if strings.HasPrefix(e.Message, "unknown anchor") {
		// The library's message would quote a password that begins with *.
		e.Message = "an alias names no anchor; quote a value that begins with *"
	}
	if _, err := fmt.Sscanf(e.Message, "line %d:", &e.Line); err == nil {
		_, e.Message, _ = strings.Cut(e.Message, ": ")
	}
	e.Message += likelyCause(text, e.Line)
	return e
}

// likelyCause returns the end of a message about a syntax error, or "". It also looks at
// the lines next to errorLine, because the library may name one of those.
func likelyCause(text []byte, errorLine int) string {
	const noBreakSpace = "\u00a0"
	number := 0
	for line := range strings.Lines(string(text)) {
		number++
		if number < errorLine-1 {
			continue
		}
		if number > errorLine+1 {
			break
		}
		content := strings.TrimLeft(line, " ")
		switch {
		case strings.HasPrefix(content, "\t") && strings.TrimSpace(content) != "":
			return fmt.Sprintf("; line %d is indented with a tab, and YAML needs spaces", number)
		case strings.HasPrefix(line, "```"):
			return fmt.Sprintf("; remove the Markdown code fence on line %d", number)
		case strings.HasPrefix(content, noBreakSpace), strings.HasPrefix(content, "-"+noBreakSpace),
			strings.Contains(content, ":"+noBreakSpace):
			return fmt.Sprintf("; line %d has a no-break space (U+00A0) where YAML needs an ordinary one", number)
		}
	}
	return ""
}
