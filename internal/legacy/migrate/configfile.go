package migrate

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"example.org/muster/internal/base/textfile"
)

// A configFile is a configuration file that is being edited. Each old line keeps its
// number, so that a message about a line of the new file also applies to the old one.
type configFile struct {
	path  string
	rows  []row
	added []row
}

// A row has a key if it is a setting, and otherwise only its text.
type row struct {
	text, key, value string
}

func newRow(key, value string) row { return row{text: key + " = " + value, key: key, value: value} }

// readConfigFile gives keys the prefix that a file in plugin.d implies.
func (m *migration) readConfigFile(path, prefix string) (*configFile, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	s := &configFile{path: path}
	for line := range strings.Lines(string(text)) {
		r := row{text: strings.TrimSpace(line)}
		if strings.ContainsFunc(r.text, func(c rune) bool { return c != '\t' && unicode.IsControl(c) }) {
			return nil, fmt.Errorf("%s:%d: the line has a control character; "+
				"save the file as plain text, with LF or CRLF line ends", path, len(s.rows)+1)
		}
		key, value, _ := strings.Cut(r.text, "=")
		switch key, value = strings.TrimSpace(key), strings.TrimSpace(value); {
		case r.text == "" || r.text[0] == '#':
		case key == "" || value == "":
			m.note(path, len(s.rows)+1, "left out: this line had no effect, because it is not a key with a value")
			r.text = ""
		default:
			r.key, r.value = prefix+key, value
		}
		s.rows = append(s.rows, r)
	}
	return s, nil
}

// find returns the value and line of a key's last setting, or "" and 0.
func (s *configFile) find(key string) (value string, line int) {
	for i, r := range slices.Backward(s.rows) {
		if strings.EqualFold(r.key, key) {
			return r.value, i + 1
		}
	}
	return "", 0
}

func (s *configFile) get(key string) string {
	value, _ := s.find(key)
	return value
}

// take is find for a key that the new file is not to have.
func (s *configFile) take(key string) (value string, line int) {
	value, line = s.find(key)
	s.remove(func(other string) bool { return strings.EqualFold(other, key) })
	return value, line
}

// fold appends the settings of another file to s. Findings about them still name that file.
func (m *migration) fold(s, other *configFile) {
	for i, r := range other.rows {
		if r.key != "" {
			s.rows = append(s.rows, newRow(r.key, r.value))
			m.origins[place{s.path, len(s.rows)}] = place{other.path, i + 1}
		}
	}
}

// set changes a key where it stands, or adds it at the end.
func (s *configFile) set(key, value string) {
	_, line := s.find(key)
	if line == 0 {
		s.added = append(s.added, newRow(key, value))
		return
	}
	r := &s.rows[line-1]
	written, _, _ := strings.Cut(r.text, "=")
	r.text, r.value = strings.TrimSpace(written)+" = "+value, value
}

// remove leaves a comment in place of each such key, without its value.
func (s *configFile) remove(match func(key string) bool) {
	for i, r := range s.rows {
		if r.key != "" && match(strings.ToLower(r.key)) {
			s.rows[i] = row{text: fmt.Sprintf("# %s: removed by mco migrate", r.key)}
		}
	}
}

func (s *configFile) bytes() []byte {
	var out strings.Builder
	for _, r := range s.rows {
		out.WriteString(r.text + "\n")
	}
	if len(s.added) > 0 {
		out.WriteString("\n# Added by mco migrate.\n")
	}
	for _, r := range s.added {
		out.WriteString(r.text + "\n")
	}
	return []byte(out.String())
}
