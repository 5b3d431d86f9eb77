package secrets

import (
	"errors"
	"io/fs"
	"net/url"
	"strings"

	"example.org/muster/internal/base/textfile"
)

// isFor reports whether the entry is for the server at base: its URL or a path
// below that, its host and port, or its host.
func (e storedLogin) isFor(base string) bool {
	u, err := url.Parse(base)
	if err != nil || base == "" {
		return false
	}
	target := strings.ToLower(e.target)
	return strings.HasPrefix(target+"/", strings.ToLower(base)+"/") ||
		target == u.Hostname() || target == u.Host || target == u.Hostname()+":443" && u.Port() == ""
}

// readNetrc returns the entries of a file, if it exists, and its path.
func readNetrc(p *profile, path string) ([]storedLogin, string) {
	text, err := textfile.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		p.problem("%v", err)
	}
	return parseNetrc(string(text)), path
}

func parseNetrc(text string) []storedLogin {
	var words []string
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			words = append(words, strings.Fields(line)...)
		}
	}
	var entries []storedLogin
	entry := new(storedLogin) // Takes what belongs to no machine.
	for i := 0; i+1 < len(words); i++ {
		switch keyword, value := strings.ToLower(words[i]), words[i+1]; keyword {
		case "machine":
			entries = append(entries, storedLogin{target: value})
			entry = &entries[len(entries)-1]
		case "login":
			entry.login = value
		case "password":
			entry.key = value
		case "default":
			entry = new(storedLogin)
			continue
		default:
			continue
		}
		i++
	}
	return entries
}
