package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
)

//go:embed templates static
var files embed.FS

// An asset is a static file, which anyone may fetch.
type asset struct {
	content []byte
	etag    string
}

// loadFiles parses the templates, and makes the shell. All the styles are served as one file, and so
// are all the scripts, each in a block of its own. The files named base*.* come first.
func (s *Server) loadFiles() error {
	var err error
	s.templates, err = template.New("").Funcs(s.funcs).ParseFS(files, "templates/*.html")
	if err != nil {
		return err
	}
	s.assets = map[string]asset{}
	for _, bundle := range []struct{ name, pattern, format string }{
		{"console.css", "static/*.css", "%s\n"},
		{"console.js", "static/*.js", "'use strict';\n{\n%s}\n"},
		{"logo.svg", "static/logo.svg", "%s"},
	} {
		content, err := joinFiles(bundle.pattern, bundle.format)
		if err != nil {
			return err
		}
		s.assets["/static/"+bundle.name] = asset{content, fmt.Sprintf(`"%x"`, sha256.Sum256(content))}
	}
	s.shell, err = s.render(view{Template: "shell"})
	return err
}

func joinFiles(pattern, format string) ([]byte, error) {
	names, err := fs.Glob(files, pattern)
	if err != nil {
		return nil, err
	}
	rank := func(name string) int {
		if strings.HasPrefix(path.Base(name), "base") {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(names, func(a, b string) int { return rank(a) - rank(b) })
	var joined []byte
	for _, name := range names {
		content, err := files.ReadFile(name)
		if err != nil {
			return nil, err
		}
		joined = fmt.Appendf(joined, format, content)
	}
	return joined, nil
}

// serveStatic serves an asset, or else the shell.
func (s *Server) serveStatic(w http.ResponseWriter, r *http.Request) {
	file, found := s.assets[r.URL.Path]
	if !found {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = w.Write(s.shell) // It fails only if the browser has gone.
		return
	}
	// Windows takes media types from its registry, where that of scripts is often wrong.
	types := map[string]string{
		".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
	}
	w.Header().Set("Content-Type", types[path.Ext(r.URL.Path)])
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", file.etag)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(file.content))
}
