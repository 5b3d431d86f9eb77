package config

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/kballard/go-shellquote"
)

// The keys that programs read. Their declarations below describe them.
const (
	FactFiles            Paths    = "plugin.yaml"
	ClassesFile          Path     = "classesfile"
	FactCacheTime        Duration = "fact_cache_time"
	FactsBuiltin         Bool     = "facts.builtin"
	FactsCommand         Command  = "facts.command"
	FactsCommandExclude  List     = "facts.command.exclude"
	FactsCommandInterval Duration = "facts.command.interval"
	FactsCommandSplay    Duration = "facts.command.splay"
	FactsCommandTimeout  Duration = "facts.command.timeout"
)

// cloudUserData lists the facts in which Facter repeats a cloud instance's user data, which often has secrets.
const cloudUserData = "ec2_userdata, az_metadata.compute.userData, gce.instance.attributes.kube-env, " +
	"gce.instance.attributes.user-data, gce.project.attributes.user-data, " +
	"gce.instance.attributes.startup-script, gce.project.attributes.startup-script, " +
	"gce.instance.attributes.shutdown-script, gce.project.attributes.shutdown-script, " +
	"gce.instance.attributes.windows-startup-script-ps1, gce.project.attributes.windows-startup-script-ps1"

func factsKeys() []declaration {
	return []declaration{
		{Key: Text("factsource"), Roles: Node, Default: "yaml", Check: checkFactSource,
			Doc: "`yaml` or `json`. Both read the files of `plugin.yaml`, in either format."},
		{Key: FactFiles, Roles: Node, Default: "{dir}/facts.yaml",
			Doc: "Files of facts. A later file's top-level fact replaces an earlier one's."},
		{
			Key:     ClassesFile,
			Roles:   Node,
			Default: "`classes.txt` in the configuration directory if it exists, else Puppet's",
			Derive:  defaultClassesFile, Doc: "The node's classes, one a line.",
		},
		{
			Key: FactCacheTime, Roles: Node, Default: "300",
			Doc: "How often the built-in facts are gathered again, and the files read though they look unchanged. " +
				"A changed file is read at once.",
		},
		{Key: FactsBuiltin, Roles: Node, Default: "true",
			Doc: "Add facts about the host, such as `os` and `processorcount`, below those of the files."},
		{
			Key: FactsCommand, Roles: Node, Check: checkFactsCommand,
			Doc: "A program, with arguments, that prints facts as YAML or JSON. No shell runs it; " +
				"quote words as for one.",
		},
		{Key: FactsCommandExclude, When: isSet(FactsCommand), Roles: Node, Default: cloudUserData,
			Doc: "The facts of its output to leave out, as dotted paths. Every caller can read the others."},
		{Key: FactsCommandInterval, When: isSet(FactsCommand), Roles: Node, Default: "15m", Check: checkPositiveTime,
			Doc: "The time between its runs."},
		{Key: FactsCommandSplay, When: isSet(FactsCommand), Roles: Node, Default: "1m",
			Doc: "Delay each run by a random time up to this, and never more than the interval."},
		{Key: FactsCommandTimeout, When: isSet(FactsCommand), Roles: Node, Default: "2m", Check: checkPositiveTime,
			Doc: "Stop a run after this long, and keep the last good facts."},
	}
}

func checkFactSource(s string) error {
	if !strings.EqualFold(s, "yaml") && !strings.EqualFold(s, "json") {
		return errors.New("must be yaml or json; to run Facter, set facts.command = facter --json --show-legacy")
	}
	return nil
}

func checkFactsCommand(s string) error {
	if _, err := shellquote.Split(s); err != nil {
		return errors.New("has a quote that is not closed, or ends in a backslash")
	}
	return nil
}

func defaultClassesFile(c *Config) string {
	const name = "classes.txt"
	own := filepath.Join(c.Dir(), name)
	if _, err := os.Stat(own); err == nil {
		return own
	}
	puppetDirs := []string{"/opt/puppetlabs/puppet/cache/state", "/var/lib/puppet/state"}
	if runtime.GOOS == "windows" {
		puppetDirs = []string{filepath.Join(os.Getenv("ProgramData"), `PuppetLabs\puppet\cache\state`)}
	}
	for _, dir := range puppetDirs {
		// Puppet may not have run yet, so it is enough that its directory exists.
		if _, err := os.Stat(dir); err == nil {
			return filepath.Join(dir, name)
		}
	}
	return own
}
