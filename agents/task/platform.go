package task

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"example.org/muster/internal/agent/puppettask"
	"example.org/muster/internal/config"
)

const onWindows = runtime.GOOS == "windows"

// A platform is what this host offers to tasks.
type platform struct {
	cfg      *config.Config
	features []string
	// puppetPath holds the directories of Puppet's own package that have ruby and puppet. It is nil
	// if that package is not installed.
	puppetPath []string
}

func newPlatform(cfg *config.Config, watch func(path string)) platform {
	p := platform{cfg: cfg, features: []string{"shell"}}
	root, ruby := "/opt/puppetlabs", "ruby"
	if onWindows {
		p.features = []string{"powershell"}
		root, ruby = filepath.Join(os.Getenv("ProgramFiles"), "Puppet Labs", "Puppet"), "ruby.exe"
	}
	rubyDir := filepath.Join(root, "puppet", "bin")
	if watch != nil {
		watch(filepath.Join(rubyDir, ruby))
	}
	if _, err := os.Stat(filepath.Join(rubyDir, ruby)); err == nil {
		p.features = append(p.features, "puppet-agent")
		p.puppetPath = []string{filepath.Join(root, "bin"), rubyDir}
	}
	p.features = append(p.features, config.TaskFeatures.Get(cfg)...)
	return p
}

// choose returns a task's first implementation whose requirements this host meets.
func (p platform) choose(t *puppettask.Task) (puppettask.Implementation, error) {
	if t.Err != nil {
		return puppettask.Implementation{}, t.Err
	}
	var needs []string
	for _, i := range t.Implementations {
		if i.Remote {
			continue
		}
		missing := slices.DeleteFunc(slices.Clone(i.Requirements), func(feature string) bool {
			return slices.Contains(p.features, feature)
		})
		if len(missing) == 0 {
			return i, nil
		}
		needs = append(needs, strings.Join(missing, " and "))
	}
	if needs == nil {
		return puppettask.Implementation{}, fmt.Errorf("%s is a remote task, and Muster has no remote targets", t.Name)
	}
	return puppettask.Implementation{}, fmt.Errorf("%s needs the feature %s, which this node lacks; see %s",
		t.Name, strings.Join(needs, ", or "), config.TaskFeatures.Name())
}
