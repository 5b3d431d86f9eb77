package console

import (
	"fmt"
	"html/template"
	"net/url"
	"strconv"
	"strings"
	"time"

	"example.org/muster/internal/base/printable"
)

// sharedFuncs returns the functions that every template has. templates/parts.html shows their use.
func (s *Server) sharedFuncs() template.FuncMap {
	return template.FuncMap{
		"once": func() template.HTML {
			return markup(`<input type="hidden" name="once" value="%s">`, s.keys.issue())
		},
		"icon": func(name any) template.HTML {
			return markup(`<svg class="icon" aria-hidden="true"><use href="#i-%s"/></svg>`, fmt.Sprint(name))
		},
		"ago":     agoElement,
		"number":  groupDigits,
		"count":   countOf,
		"line":    printable.Line,
		"text":    printable.Text,
		"prose":   prose,
		"segment": url.PathEscape,
		"explain": explain,
		"empty":   func(title, advice string) *problem { return &problem{Kind: "empty", Title: title, Advice: advice} },
	}
}

// markup fills escaped texts into a constant format.
func markup(format string, texts ...string) template.HTML {
	escaped := make([]any, len(texts))
	for i, text := range texts {
		escaped[i] = template.HTMLEscapeString(text)
	}
	return template.HTML(fmt.Sprintf(format, escaped...)) //nolint:gosec // The texts are escaped.
}

// prose returns a description as one paragraph, with its control characters visible.
func prose(text string) string { return printable.Line(strings.Join(strings.Fields(text), " ")) }

// agoElement returns a time that the browser shows, and keeps up to date, as "5 min ago" or "in 3 d".
func agoElement(t time.Time) template.HTML {
	if t.IsZero() {
		return "–"
	}
	return markup(`<time data-ago datetime="%s">%s</time>`, t.UTC().Format(time.RFC3339), t.Format(time.DateTime))
}

// groupDigits writes 10000 as "10,000".
func groupDigits(n int) string {
	text := strconv.Itoa(n)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// countOf returns "1 node" or "10,000 nodes".
func countOf(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return groupDigits(n) + " " + noun
}
