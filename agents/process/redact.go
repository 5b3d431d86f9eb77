package process

import (
	"regexp"
	"strings"
	"sync"

	"example.org/muster/internal/base/mask"
)

const (
	maxCmdlineLength = 16 << 10

	// secretName matches the name of an option or variable that holds a
	// credential, and not one such as --password-file that says where it is.
	secretName = `(?:pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|auth|psk|` +
		`(?:api|access|secret|private|license)[-_.]?key)`
	value = `(?:"[^"]*"?|'[^']*'?|\S+)`
)

type redactor struct {
	// option and setting match the start of an argument; the secret is the next
	// argument, or the rest of this one.
	option, setting *regexp.Regexp
	// within match in running text, as given to sh -c. The first group stays.
	within []*regexp.Regexp
	url    *regexp.Regexp
}

var patterns = sync.OnceValue(func() redactor {
	return redactor{
		option:  regexp.MustCompile(`(?i)^--?[\w.-]*` + secretName + `$`),
		setting: regexp.MustCompile(`(?i)^/?[\w.-]*` + secretName + `[=:]`),
		within: []*regexp.Regexp{
			regexp.MustCompile(`(?i)(` + secretName + `(?:=|"\s*:\s*))` + value),
			regexp.MustCompile(`(?i)((?:^|\s)--?[\w.-]*` + secretName + `\s+)` + value),
			regexp.MustCompile(`(?i)((?:authorization|[\w-]+-(?:token|key)):\s*(?:(?:basic|bearer|token)\s+)?)[^\s"']+`),
			regexp.MustCompile(`(\b(?:mysql\w*|mariadb[\w-]*)\s(?:[^|;&]*?\s)?-p)` + value),
			regexp.MustCompile(`(\b(?:sshpass\s+-p|redis-cli\s(?:[^|;&]*?\s)?-a)\s*)` + value),
			regexp.MustCompile(`(\bcurl\s(?:[^|;&]*?\s)?(?:-u|--user)[\s=]*[^\s:]*:)\S+`),
		},
		url: regexp.MustCompile(`(://[^\s/:@]*:)\S+@`),
	}
})

// commandLine joins a process's arguments, hiding those that look like
// credentials. A process without any is shown by its name, as ps does.
func commandLine(name string, args []string) string {
	if len(args) == 0 {
		return "[" + name + "]"
	}
	p := patterns()
	var line strings.Builder
	for i, arg := range args {
		if line.Len() > maxCmdlineLength {
			break
		}
		switch prefix := p.setting.FindString(arg); {
		case i > 0 && p.option.MatchString(args[i-1]):
			arg = mask.Marker
		case i > 0 && args[i-1] == "-c": // A script, which has more than one value in it.
		case prefix != "":
			arg = prefix + mask.Marker
		}
		line.WriteString(" " + arg)
	}
	text := line.String()[1:]
	if len(text) > maxCmdlineLength {
		// The cut is made between words, because no pattern would recognize half of a URL.
		text = text[:strings.LastIndexByte(text[:maxCmdlineLength], ' ')+1] + "..."
	}
	for _, pattern := range p.within {
		text = pattern.ReplaceAllString(text, "${1}"+mask.Marker)
	}
	return p.url.ReplaceAllString(text, "${1}"+mask.Marker+"@")
}
