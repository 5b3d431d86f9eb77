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

// A nodeSpec describes a node whose files have yet to be written.
type nodeSpec struct {
	identity       string
	facts, classes []byte
}

// maxNodes keeps a mistyped number from filling the disk.
const maxNodes = 50000

// missingNodes returns the nodes that the spec asks for and the folder lacks.
func (w *writer) missingNodes() (newNodes []nodeSpec, err error) {
	count := w.Spec.Nodes
	switch {
	case w.Fleet != "":
		if newNodes, err = readFleet(w.Fleet); err != nil {
			return nil, err
		}
	case count > maxNodes:
		return nil, fmt.Errorf("a lab has at most %d nodes", maxNodes)
	case count == 0 && len(w.Files.Nodes) == 0:
		count = defaultNodes
	}
	for n := 1; n <= count; n++ {
		newNodes = append(newNodes, generateNode(n))
	}
	return slices.DeleteFunc(newNodes, func(m nodeSpec) bool {
		_, found := slices.BinarySearch(w.Files.Nodes, m.identity)
		return found
	}), nil
}

func readFleet(dir string) (newNodes []nodeSpec, err error) {
	folders, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, folder := range folders {
		m, path := nodeSpec{identity: folder.Name()}, filepath.Join(dir, folder.Name())
		if info, err := os.Stat(path); err != nil || !info.IsDir() || strings.HasPrefix(m.identity, ".") {
			continue
		}
		if !protocol.ValidName(m.identity) {
			return nil, fmt.Errorf("%s cannot name a node: use letters, digits and _ . -", path)
		}
		m.facts, err = textfile.Read(filepath.Join(path, "facts.yaml"))
		if errors.Is(err, fs.ErrNotExist) {
			m.facts = []byte("{}\n")
		} else if err != nil {
			return nil, err
		}
		m.classes, err = textfile.Read(filepath.Join(path, "classes.txt"))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		newNodes = append(newNodes, m)
	}
	if len(newNodes) == 0 {
		return nil, fmt.Errorf("%s has no subfolders to make nodes of", dir)
	}
	return newNodes, nil
}

// generateNode returns the facts and classes of node n, which are the same on every
// run. The lists of choices have different lengths, so that different filters
// select different subsets.
func generateNode(n int) nodeSpec {
	pick := func(choices ...string) string { return choices[(n-1)%len(choices)] }
	role := pick("web", "db", "web", "cache", "web", "lb")
	system := strings.Fields(
		pick("Debian Debian 12.7",
			"Ubuntu Debian 24.04", "Rocky RedHat 9.4", "Debian Debian 11.11", "Rocky RedHat 8.10"),
	)
	name, family, release := system[0], system[1], system[2]
	major, _, _ := strings.Cut(release, ".")
	environment := pick("production", "production", "production", "staging")
	datacenter := pick("ams1", "ams1", "nyc1", "ams1", "nyc1", "nyc1", "sin1")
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
`, n, role, environment, datacenter,
		(n-1)%3+1, name, family, release, major, pick("2", "4", "8", "16", "4"), n*37%400)
	service := map[string]string{"web": "nginx", "db": "postgresql::server", "cache": "redis", "lb": "haproxy"}[role]
	classes := fmt.Sprintf("profile::base\nntp\nrole::%s\n%s\n", role, service)
	return nodeSpec{fmt.Sprintf("node%d.lab", n), []byte(facts), []byte(classes)}
}
