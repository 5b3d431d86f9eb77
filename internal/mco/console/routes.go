package console

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strconv"
)

// maxForm is the most bytes of a posted form.
const maxForm = 8 << 20

// A request is an authenticated request whose form has been parsed.
type request struct{ *http.Request }

// number returns a positive integer parameter, or fallback.
func (r *request) number(name string, fallback int) int {
	n, err := strconv.Atoi(r.FormValue(name))
	if err != nil || n < 1 {
		return fallback
	}
	return n
}

// A view is a template with its data.
type view struct {
	// Title is the title of a page's tab. A fragment needs none.
	Title    string
	Template string
	Data     any
	// Redirect, if set, makes the browser show that address in place of this page.
	Redirect string
}

// page registers a page. The pattern is a path as for [http.ServeMux]; the overview's is "/{$}".
// An error is shown as [explain] describes it, and the page loads again when the broker returns.
// A page must change nothing, because any site can link to it.
func (s *Server) page(pattern string, show func(*request) (view, error)) {
	s.handle("GET "+pattern, func(w http.ResponseWriter, r *http.Request) { s.serveView(w, r, show) })
}

// fragment registers a part of a page, for GET and POST. It must run nothing on the fleet that
// changes it, because it needs no one-time key.
func (s *Server) fragment(pattern string, show func(*request) (view, error)) {
	s.page(pattern, show)
	s.handle("POST "+pattern, func(w http.ResponseWriter, r *http.Request) { s.serveView(w, r, show) })
}

// handle registers an authenticated handler of any other kind, such as a download or JSON. The
// pattern begins with a method.
func (s *Server) handle(pattern string, handler http.HandlerFunc) { s.mux.HandleFunc(pattern, handler) }

func (s *Server) serveView(w http.ResponseWriter, r *http.Request, show func(*request) (view, error)) {
	// The number is read before the state, so a change that the view misses has a higher one. The script
	// reads an answer as HTML only if it has this header.
	w.Header().Set("Muster-Event", strconv.FormatUint(s.hub.latest(), 10))
	var v view
	err := parseForm(w, r)
	if err == nil {
		v, err = show(&request{r})
	}
	if err == nil && v.Redirect != "" {
		w.Header().Set("Muster-Redirect", v.Redirect)
		return
	}
	var html []byte
	if err == nil {
		html, err = s.render(v)
	}
	if err != nil {
		// The status stays 200, because the explanation is the content that was asked for.
		p := explain(err)
		w.Header().Set("Muster-Problem", p.Kind)
		v = view{Title: p.Title, Template: "problem", Data: p}
		html, _ = s.render(v) // The template is tested, and its data is only text.
	}
	w.Header().Set("Muster-Title", url.PathEscape(cmp.Or(v.Title, "Muster")))
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = w.Write(html) // It fails only if the browser has gone.
}

func parseForm(w http.ResponseWriter, r *http.Request) error {
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	err := r.ParseForm()
	if err == nil {
		err = r.ParseMultipartForm(maxForm)
	}
	if errors.Is(err, http.ErrNotMultipart) {
		return nil
	}
	return err
}

// render executes a view's template.
func (s *Server) render(v view) ([]byte, error) {
	var html bytes.Buffer
	err := s.templates.ExecuteTemplate(&html, v.Template, v.Data)
	return html.Bytes(), err
}
