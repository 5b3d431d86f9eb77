package secrets

import (
	"fmt"
	"strings"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
)

// A SettingsError lists all that is missing or wrong in a profile.
type SettingsError struct {
	Profile  string
	Problems []string
}

func (e *SettingsError) Error() string {
	return fmt.Sprintf("profile %q cannot be used: %s", e.Profile, strings.Join(e.Problems, "; "))
}

// A profile gives a driver its settings, and collects their problems so that
// they are reported together.
type profile struct {
	name     string
	keys     config.Profile
	cfg      *config.Config
	getenv   func(string) string
	resolve  func(Ref) ([]byte, error)
	session  *session
	problems []string
}

// A setting is a value with the place where it was looked for.
type setting struct {
	value, place string
	// broken is set if the place has a value that could not be read, which has
	// been reported.
	broken bool
}

func (s setting) given() bool { return s.value != "" || s.broken }

func (p *profile) problem(format string, args ...any) {
	p.problems = append(p.problems, fmt.Sprintf(format, args...))
}

func (p *profile) missing(what string, places ...string) {
	p.problem("no %s in %s", what, strings.Join(places, " or "))
}

// setting returns one of the profile's own settings, fetched if it is a reference.
func (p *profile) setting(key config.Key) setting {
	s := setting{value: p.cfg.Text(key), place: key.Name()}
	if !strings.HasPrefix(s.value, Scheme) {
		return s
	}
	var value []byte
	ref, err := ParseRef(s.value)
	if err == nil {
		value, err = p.resolve(ref)
	}
	return p.loaded(s.place, value, err)
}

func (p *profile) variable(name string) setting {
	return setting{value: strings.TrimSpace(p.getenv(name)), place: "$" + name}
}

// content returns the text of the file that path names, if it names one.
func (p *profile) content(path setting) setting {
	if path.value == "" {
		return path
	}
	text, err := textfile.Read(path.value)
	return p.loaded(path.place, text, err)
}

func (p *profile) loaded(place string, text []byte, err error) setting {
	value := strings.TrimSpace(string(text))
	switch {
	case err != nil:
		p.problem("%s: %v", place, err)
	case value == "":
		p.problem("%s: what it names is empty", place)
	default:
		return setting{value: value, place: place}
	}
	return setting{place: place, broken: true}
}

// credential returns the value of key, or else the content of file. If
// neither is set, the result names both as its place.
func (p *profile) credential(key config.Text, file config.Path) setting {
	if s := p.setting(key); s.given() {
		return s
	}
	return first(setting{place: key.Name()}, p.content(p.setting(file)))
}

// first returns the first setting that is given, or else an empty one that
// names all their places.
func first(candidates ...setting) setting {
	var places []string
	for _, s := range candidates {
		if s.given() {
			return s
		}
		if s.place != "" {
			places = append(places, s.place)
		}
	}
	return setting{place: strings.Join(places, " or ")}
}

// require is like first, but records a problem if no candidate is given.
func (p *profile) require(what string, candidates ...setting) setting {
	s := first(candidates...)
	if !s.given() {
		p.missing(what, s.place)
	}
	return s
}
