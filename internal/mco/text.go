package mco

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/base/table"
	"example.org/muster/internal/mco/calltext"
	"example.org/muster/internal/wire/protocol"
)

// count returns "1 node" or "2 nodes".
func count(n int, noun string) string { return calltext.Count(n, noun) }

// someOf lists the first few names, and counts the rest.
func someOf(names []string) string { return calltext.SomeOf(names, 4, 5) }

// wrapNames lists every name, in indented lines of at most width columns.
func wrapNames(names []string, indent string, width int) string {
	var b strings.Builder
	for len(names) > 0 {
		n, used := 1, len(indent)+table.Width(names[0])
		for ; n < len(names) && used+2+table.Width(names[n]) < width; n++ {
			used += 2 + table.Width(names[n])
		}
		b.WriteString(indent + printable.Line(strings.Join(names[:n], "  ")) + "\n")
		names = names[n:]
	}
	return b.String()
}

// indented puts prefix before each line of text, and ends the last line with a newline.
func indented(text, prefix string) string {
	text = strings.TrimRight(text, "\n")
	if text == "" {
		return ""
	}
	return prefix + strings.ReplaceAll(text, "\n", "\n"+prefix) + "\n"
}

// labelled formats "label: value" rows with the colons aligned. It does not escape labels or
// values.
func labelled(rows [][2]string) string {
	width := 0
	for _, row := range rows {
		width = max(width, table.Width(row[0]))
	}
	var b strings.Builder
	for _, row := range rows {
		value := strings.ReplaceAll(strings.TrimRight(row[1], "\n"), "\n", "\n"+strings.Repeat(" ", width+2))
		b.WriteString(strings.TrimRight(table.PadLeft(row[0], width)+": "+value, " ") + "\n")
	}
	return b.String()
}

// bar draws a bar for n, where most would take width cells. It draws at least one cell if n is
// positive.
func bar(n, most, width int) string {
	if n <= 0 || most <= 0 {
		return ""
	}
	return strings.Repeat("█", max(1, min(n, most)*width/most))
}

// noted returns text, followed by the non-empty notes in parentheses.
func noted(text string, notes ...string) string {
	notes = slices.DeleteFunc(notes, func(note string) bool { return note == "" })
	if len(notes) > 0 {
		text += " (" + strings.Join(notes, ", ") + ")"
	}
	return text
}

// byteCount returns "512 B" or "1.5 MiB".
func byteCount(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, unit := float64(n)/1024, 0
	for ; size >= 1024; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}

// headedTable formats rows as a table whose first row is a bold heading.
func (a *app) headedTable(rows [][]string) string {
	heading, rest, _ := strings.Cut(table.Format(rows), "\n")
	return a.stdout.paint(bold, heading) + "\n" + rest
}

// titled returns an indented block under a title, or "" if the block is empty.
func (a *app) titled(title, block string) string {
	if block == "" {
		return ""
	}
	return "\n" + a.stdout.paint(bold, title) + "\n" + indented(block, "    ")
}

// inUTC converts a protocol time to UTC, in whole seconds. An unknown time becomes the zero time.
func inUTC(m protocol.Millis) time.Time {
	if m == 0 {
		return time.Time{}
	}
	return m.Time().UTC().Truncate(time.Second)
}

// toMinute formats a time in the local zone, to the minute.
func toMinute(t time.Time) string {
	if t.IsZero() {
		return "unknown"
	}
	return t.Local().Format("2006-01-02 15:04")
}

func elapsed(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
	case d < time.Minute:
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
	return d.Round(time.Second).String()
}
