package migrate

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/policies"
)

// copyPolicies copies the files, in which only Choria's caller ids change, and reports each line
// that Muster reads differently from the old system.
func (m *migration) copyPolicies(main *configFile, from dialect) error {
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
		content := raw[path]
		if from != mcollective {
			content = []byte(m.renameCallers(path, string(text)))
		}
		if err := m.write(filepath.Join("policies", filepath.Base(path)), path, content); err != nil {
			return err
		}
		r.learnCallers(string(text))
	}

	_, problems, err := policies.Check(filepath.Join(m.dir, "policies"))
	if err != nil {
		return err
	}
	system, review := "MCollective", r.review
	if from != mcollective {
		m.note(filepath.Join(m.dir, "policies"), 0, "the new files say cert=NAME for each choria=NAME")
	}
	if from == goChoria {
		system, review = "Choria", reviewChoriaRule
	} else {
		m.note(filepath.Join(m.dir, "policies"), 0, "a caller must now equal a rule's, "+
			"where MCollective took any part of it; "+
			"only the callers named in these files and in plugin.ssl_client_cert_dir were checked for that")
	}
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
		reviewLine := review
		isGroups := filepath.Base(path) == "groups"
		if isGroups && bytes.HasPrefix(raw[path], []byte("\uFEFF")) {
			m.decide(path, 1, "a byte order mark hid this line from %s; Muster applies it", system)
		}
		switch {
		case !isGroups && filepath.Ext(path) != ".policy":
			continue
		case bytes.IndexByte(raw[path], 0) >= 0:
			m.decide(path, 0, "the file is in UTF-16, so %s passed over all of it; Muster applies it", system)
			continue
		case isGroups && from == goChoria:
			reviewLine = reviewChoriaGroup
		case isGroups:
			continue
		}
		// The old system read bytes, so a mark or a CR was part of its line.
		for i, line := range strings.Split(string(raw[path]), "\n") {
			if !broken[Finding{File: path, Line: i + 1}] {
				for _, difference := range reviewLine(line) {
					m.decide(path, i+1, "%s", difference)
				}
			}
		}
	}
	return nil
}

// checkNewPowers reports the policies that come to cover agents and actions that the site never had.
func (m *migration) checkNewPowers(cfg *config.Config) {
	if config.PolicyEnableDefault.Get(cfg) && !cfg.IsSet(config.Agents) {
		m.reportAllowing(config.PolicyDefaultName.Get(cfg), false, "the default policy also decides for Muster's own "+
			"agents, such as shell and bundle, which amount to root; give them policies, or list the wanted ones in `agents`")
	}
	if isStandardAgent("filemgr", cfg) {
		m.reportAllowing("filemgr", true, "this line also allows Muster's get and put, which read and write any file; "+
			"name the actions")
	}
}

// reportAllowing reports the lines of a policy that allow anything, or only those that allow every action.
func (m *migration) reportAllowing(name string, everyAction bool, message string) {
	path := filepath.Join(m.dir, "policies", name+".policy")
	text, _ := textfile.Read(path) // Copying the policies reports a file that cannot be read.
	for i, line := range strings.Split(strings.ToLower(string(text)), "\n") {
		words, fields := strings.Fields(line), splitFields(strings.TrimSpace(line))
		isDefault := len(words) >= 3 && slices.Equal(words[:3], []string{"policy", "default", "allow"})
		isRule := len(fields) >= 4 && words[0] == "allow"
		if isDefault || isRule && (!everyAction || slices.Contains(strings.Fields(fields[2]), "*")) {
			m.decide(path, i+1, "%s", message)
		}
	}
}
