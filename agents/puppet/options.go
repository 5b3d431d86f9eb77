package puppet

import (
	"errors"
	"math"
	"net/url"
	"strconv"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/internal/config"
)

type runInputs struct {
	Force            bool     `json:"force"`
	Noop             *bool    `json:"noop"`
	Splay            *bool    `json:"splay"`
	SplayLimit       *float64 `json:"splaylimit"`
	UseCachedCatalog *bool    `json:"use_cached_catalog"`
	IgnoreSchedules  bool     `json:"ignoreschedules"`
	Tags             string   `json:"tags"`
	SkipTags         string   `json:"skip_tags"`
	Environment      string   `json:"environment"`
	Server           string   `json:"server"`
	SkipDisabled     bool     `json:"skip_disabled"`
	Wait             bool     `json:"wait"`
	Timeout          float64  `json:"timeout"`
}

// options returns the arguments that make this run differ from a scheduled one.
func (in runInputs) options() []string {
	var args []string
	toggle := func(name string, on *bool) {
		if on != nil {
			args = append(args, map[bool]string{true: "--", false: "--no-"}[*on]+name)
		}
	}
	value := func(name, text string) {
		if text != "" {
			args = append(args, "--"+name, strings.ReplaceAll(text, " ", ""))
		}
	}
	toggle("noop", in.Noop)
	toggle("use_cached_catalog", in.UseCachedCatalog)
	if in.IgnoreSchedules {
		args = append(args, "--ignoreschedules")
	}
	value("tags", in.Tags)
	value("skip_tags", in.SkipTags)
	value("environment", in.Environment)
	if in.Environment != "" {
		// Otherwise Puppet applies whichever environment the server answers with.
		args = append(args, "--strict_environment_mode")
	}
	if in.Server != "" {
		// Puppet prefers both of these settings to --server.
		args = append(args, "--server_list=", "--no-use_srv_records")
	}
	server := url.URL{Host: in.Server}
	value("server", server.Hostname())
	value("serverport", server.Port()) // Its alias --masterport loses to a serverport in puppet.conf.
	return args
}

func (in runInputs) noop() bool { return in.Noop != nil && *in.Noop }

// splays reports whether the run starts after a random delay.
func (in runInputs) splays(cfg *config.Config) bool {
	switch {
	case in.Force:
		return false
	case in.Splay != nil:
		return *in.Splay
	}
	return config.PuppetSplay.Get(cfg) && !in.Wait || in.SplayLimit != nil
}

func (in runInputs) splayOptions(cfg *config.Config) []string {
	if !in.splays(cfg) {
		return []string{"--no-splay"}
	}
	limit := strconv.Itoa(config.PuppetSplayLimit.Get(cfg))
	if in.SplayLimit != nil {
		limit = strconv.FormatFloat(math.Ceil(*in.SplayLimit), 'f', 0, 64)
	}
	return []string{"--splay", "--splaylimit", limit}
}

func (in runInputs) validate(cfg *config.Config) error {
	switch {
	case in.Server != "" && !config.PuppetAllowServerOverride.Get(cfg):
		return errors.New("this node does not let callers choose the server; plugin.puppet.allow_server_override would")
	case in.Force && (in.Splay != nil && *in.Splay || in.SplayLimit != nil):
		return agents.Errorf(agents.InvalidInput,
			"force starts the run at once, so it cannot go with splay or splaylimit")
	case in.SplayLimit != nil && *in.SplayLimit < 0:
		return agents.Errorf(agents.InvalidInput, "splaylimit cannot be negative")
	case in.Timeout <= 0:
		return agents.Errorf(agents.InvalidInput, "timeout must be above 0")
	}
	return nil
}
