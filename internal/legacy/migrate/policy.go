package migrate

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/policies"
)

// copyPolicies copies the files as they are, and reports each line that Muster
// reads differently from MCollective's actionpolicy plugin.
func (m *migration) copyPolicies(main *configFile) error {
	paths, err := m.files("policies")
	if err != nil || len(paths) == 0 {
		return err
	}
	r := newReviewer(main)
	raw := map[string][]byte{}
	for _, path := range paths {
		text, err := textfile.Read(path) // It applies the limit on size.
		if err != nil {
			return err
		}
		if raw[path], err = os.ReadFile(path); err != nil {
			return err
		}
		if err := m.write(filepath.Join("policies", filepath.Base(path)), path, raw[path]); err != nil {
			return err
		}
		r.learnCallers(string(text))
	}

	_, problems, err := policies.Check(filepath.Join(m.dir, "policies"))
	if err != nil {
		return err
	}
	m.note(filepath.Join(m.dir, "policies"), 0, "a caller must now equal a rule's, "+
		"where MCollective took any part of it; "+
		"only the callers named in these files and in plugin.ssl_client_cert_dir were checked for that")
	broken := map[Finding]bool{}
	for _, p := range problems {
		if p.Warning {
			m.note(p.File, p.Line, "%s", p.Message)
			continue
		}
		broken[Finding{File: p.File, Line: p.Line}] = true
		m.decide(p.File, p.Line, "Muster denies every request that this file decides until it is mended: %s", p.Message)
	}
	for _, path := range paths {
		if filepath.Base(path) == "groups" && bytes.HasPrefix(raw[path], []byte("\uFEFF")) {
			m.decide(path, 1, "a byte order mark hid this line from MCollective; Muster applies it")
		}
		if filepath.Ext(path) != ".policy" {
			continue
		}
		// MCollective read bytes, so a mark or a CR was part of its line.
		saved := strings.Split(string(raw[path]), "\n")
		if bytes.IndexByte(raw[path], 0) >= 0 {
			m.decide(path, 0, "the file is in UTF-16, so MCollective passed over all of it; Muster applies it")
			continue
		}
		for i, line := range saved {
			if !broken[Finding{File: path, Line: i + 1}] {
				for _, difference := range r.review(line) {
					m.decide(path, i+1, "%s", difference)
				}
			}
		}
	}
	return nil
}
