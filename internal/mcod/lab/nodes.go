package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/wire/protocol"
)

// A member is a node that is still to be written.
type member struct {
	identity       string
	facts, classes []byte
}

// maxNodes keeps a mistyped number from filling the disk.
const maxNodes = 50000

// newMembers returns the nodes that the spec asks for and the folder lacks.
func (w *writer) newMembers() (members []member, err error) {
	count := w.Spec.Nodes
	switch {
	case w.Fleet != "":
		if members, err = readFleet(w.Fleet); err != nil {
			return nil, err
		}
	case count > maxNodes:
		return nil, fmt.Errorf("a lab has at most %d nodes", maxNodes)
	case count == 0 && len(w.Files.Nodes) == 0:
		count = defaultNodes
	}
	for n := 1; n <= count; n++ {
		members = append(members, invent(n))
	}
	return slices.DeleteFunc(members, func(m member) bool {
		_, there := slices.BinarySearch(w.Files.Nodes, m.identity)
		return there
	}), nil
}

func readFleet(dir string) (members []member, err error) {
	folders, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, folder := range folders {
		m, path := member{identity: folder.Name()}, filepath.Join(dir, folder.Name())
		if info, err := os.Stat(path); err != nil || !info.IsDir() || strings.HasPrefix(m.identity, ".") {
			continue
		}
		if !protocol.ValidName(m.identity) {
			return nil, fmt.Errorf("%s cannot name a node: use letters, digits and _ . -", path)
		}
		if m.facts, err = textfile.Read(filepath.Join(path, "facts.yaml")); errors.Is(err, fs.ErrNotExist) {
			m.facts = []byte("{}\n")
		} else if err != nil {
			return nil, err
		}
		if m.classes, err = textfile.Read(filepath.Join(path, "classes.txt")); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		members = append(members, m)
	}
	if len(members) == 0 {
		return nil, fmt.Errorf("%s has no subfolders to make nodes of", dir)
	}
	return members, nil
}

// invent makes up node n, the same each time. The cycles have different lengths,
// so that filters cut a fleet in different ways.
func invent(n int) member {
	pick := func(choices ...string) string { return choices[(n-1)%len(choices)] }
	role := pick("web", "db", "web", "cache", "web", "lb")
	system := strings.Fields(pick("Debian Debian 12.7", "Ubuntu Debian 24.04", "Rocky RedHat 9.4", "Debian Debian 11.11", "Rocky RedHat 8.10"))
	name, family, release := system[0], system[1], system[2]
	major, _, _ := strings.Cut(release, ".")
	facts := fmt.Sprintf(`hostname: node%[1]d
domain: lab
fqdn: node%[1]d.lab
role: %[2]s
environment: %[3]s
datacenter: %[4]s
rack: r%[5]d
kernel: Linux
operatingsystem: %[6]s
osfamily: %[7]s
operatingsystemrelease: "%[8]s"
os:
  name: %[6]s
  family: %[7]s
  release:
    full: "%[8]s"
    major: "%[9]s"
processorcount: %[10]s
uptime_days: %[11]d
`, n, role, pick("production", "production", "production", "staging"), pick("ams1", "ams1", "nyc1", "ams1", "nyc1", "nyc1", "sin1"),
		(n-1)%3+1, name, family, release, major, pick("2", "4", "8", "16", "4"), n*37%400)
	service := map[string]string{"web": "nginx", "db": "postgresql::server", "cache": "redis", "lb": "haproxy"}[role]
	classes := fmt.Sprintf("profile::base\nntp\nrole::%s\n%s\n", role, service)
	return member{fmt.Sprintf("node%d.lab", n), []byte(facts), []byte(classes)}
}
