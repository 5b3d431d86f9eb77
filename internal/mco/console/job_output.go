package console

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/mco/console/runner"
)

// These limit what one page has of a text. A line has at most 2,000 bytes.
const (
	windowLines  = 200
	previewLines = 8
	// tailLines is for a window that follows a running job, all of which may change in each update.
	tailLines = 60
	// Escaping can make these bytes five times as many.
	windowBytes  = 60_000
	previewBytes = 3000
)

// shorten drops lines until a window has at most size bytes, or one line. It keeps its end if keepEnd is
// set, and otherwise its start.
func shorten(w runner.Window, size int, keepEnd bool) runner.Window {
	for _, line := range w.Lines {
		size -= len(line.Text)
	}
	for size < 0 && len(w.Lines) > 1 {
		if last := len(w.Lines) - 1; keepEnd {
			size += len(w.Lines[0].Text)
			w.Lines, w.Skipped = w.Lines[1:], w.Skipped+1
		} else {
			size += len(w.Lines[last].Text)
			w.Lines = w.Lines[:last]
		}
	}
	return w
}

// A jobGroup is the targets that gave one result, with the start of its text.
type jobGroup struct {
	runner.Group
	// Shown has the first names, and Hidden counts the rest.
	Shown  []string
	Hidden int
	Text   runner.Window
}

func (p *jobPage) fillGroups(groups []runner.Group) error {
	const fewNames = 8
	for _, g := range groups {
		result := p.Result(g.Number)
		text, err := result.Window(p.Search, 0, previewLines)
		if err == nil && text.Total == 0 { // The search matched a name or the message.
			text, err = result.Window("", 0, previewLines)
		}
		if err != nil {
			return err
		}
		shown := g.Names[:min(len(g.Names), fewNames)]
		p.Groups = append(p.Groups, jobGroup{g, shown, len(g.Names) - len(shown), shorten(text, previewBytes, false)})
	}
	return nil
}

// A jobOutput is one window of live output, or of a result's text.
type jobOutput struct {
	runner.Window
	text   runner.Text
	IsLive bool
	// HasBoth is true for a node that has live output and a result.
	HasBoth bool
	// Follows is true if the window moves with the end of the text.
	Follows bool
	// These are addresses, or empty.
	First, Earlier, Later, Latest string
}

// fillOutput adds the window that starts at the parameter "line". Without that, live output is shown
// from its end, and a result from its start.
func (p *jobPage) fillOutput(r *request, text runner.Text, isLive bool) error {
	skip := r.number("line", 0) - 1
	if !isLive && r.FormValue("line") == "" {
		skip = 0
	}
	search := p.Search
	if p.Node != nil && strings.Contains(strings.ToLower(p.Node.Name), strings.ToLower(search)) {
		search = "" // The node was found by its name.
	}
	limit := windowLines
	if skip == runner.Last && isLive && p.IsLive() {
		limit = tailLines
	}
	w, err := text.Window(search, skip, limit)
	w = shorten(w, windowBytes, skip == runner.Last)
	o := &jobOutput{Window: w, text: text, IsLive: isLive, Follows: skip == runner.Last}
	from := func(line int) string { return withQuery(p.address, "line", strconv.Itoa(max(line, 1))) }
	if w.Skipped > 0 && err == nil {
		// The page before must reach this one, so it starts as far back as the lengths of its lines allow.
		var before runner.Window
		before, err = text.Window(search, max(0, w.Skipped-windowLines), min(w.Skipped, windowLines))
		o.First, o.Earlier = from(1), from(shorten(before, windowBytes, true).Skipped+1)
	}
	if o.End() < w.Total {
		o.Later = from(o.End() + 1)
	}
	if !o.Follows && (o.Later != "" || isLive && p.IsLive()) {
		o.Latest = withQuery(p.address, "line", "last")
	}
	p.Output = o
	return err
}

// DownloadLink returns the address of the whole text of which the page shows a window.
func (p *jobPage) DownloadLink() string {
	address := url.URL{Path: "/jobs/" + p.ID + "/output", RawQuery: p.address.RawQuery}
	return withQuery(&address, "tab", "output", "search", "", "line", "")
}

// downloadJobOutput sends a text as a file. Live output is labelled as by mco shell run --tail.
func (s *Server) downloadJobOutput(w http.ResponseWriter, r *http.Request) {
	p, err := s.readJob(&request{r})
	if err == nil {
		p.address = r.URL
		err = p.fill(&request{r})
	}
	if err == nil && p.Output == nil {
		err = notFound("The address names no output.")
	}
	if err != nil {
		http.Error(w, explain(err).Message, http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	err = p.Output.text.Each(func(line runner.Line) {
		if line.Node != "" {
			fmt.Fprintf(w, "%s %s: ", printable.Line(line.Node), line.Stream)
		}
		fmt.Fprintln(w, line.Text)
	})
	if err != nil {
		panic(http.ErrAbortHandler) // The browser must not save a part as the whole.
	}
}

// Start and End number the window's first and last lines, among those that match.
func (o *jobOutput) Start() int { return min(o.Skipped+1, o.Total) }
func (o *jobOutput) End() int   { return o.Skipped + len(o.Lines) }

// LineLink returns the address of the window that starts just before a line, without the search.
func (p *jobPage) LineLink(number int) string {
	const context = 5
	return withQuery(p.address, "search", "", "line", strconv.Itoa(max(1, number-context)))
}

// A textPart is a piece of a line, which matches the search or lies between two matches.
type textPart struct {
	Text    string
	IsMatch bool
}

// Parts splits a line at the matches of the search.
func (p *jobPage) Parts(line string) (parts []textPart) {
	search, lower := strings.ToLower(p.Search), strings.ToLower(line)
	// The offsets hold only if changing the case keeps the length.
	for search != "" && len(lower) == len(line) && len(parts) < 20 {
		i := strings.Index(lower, search)
		if i < 0 {
			break
		}
		end := i + len(search)
		parts = append(parts, textPart{Text: line[:i]}, textPart{line[i:end], true})
		line, lower = line[end:], lower[end:]
	}
	return append(parts, textPart{Text: line})
}
