// Package ruby runs the site's Ruby and MCollective library in a child process, to read
// an agent's DDL or to run one of its actions. Clients use it for DDLs, and nodes use it
// through package rubyagent.
package ruby

import (
	"context"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/wire/protocol"
)

//go:embed host.rb
var hostScript string

//go:embed daemon.rb
var daemonScript string

// A Job is the input of host.rb.
type Job struct {
	Task       string            `json:"job"` // describe, activate or run
	Agent      string            `json:"agent"`
	DDL        string            `json:"ddl"`
	Libdirs    []string          `json:"libdirs"`
	ConfigFile string            `json:"configfile"`
	Config     jobConfig         `json:"config"`
	PluginConf map[string]string `json:"pluginconf"`
	Facts      json.RawMessage   `json:"facts,omitempty"`
	Request    *Request          `json:"request,omitempty"`
	// Agents names the node's active agents. Files and DDLs hold the paths of those in Ruby,
	// by name. Files includes the job's own agent, unless the job only reads a DDL.
	Agents []string          `json:"agents"`
	Files  map[string]string `json:"files"`
	DDLs   map[string]string `json:"ddls"`

	ruby string
}

type jobConfig struct {
	Identity         string   `json:"identity"`
	Collectives      []string `json:"collectives"`
	MainCollective   string   `json:"main_collective"`
	ClassesFile      string   `json:"classesfile"`
	LogLevel         string   `json:"loglevel"`
	LogFile          string   `json:"logfile,omitempty"`
	Connector        string   `json:"connector"`
	SecurityProvider string   `json:"securityprovider"`
	TTL              int64    `json:"ttl"`
	DirectAddressing bool     `json:"direct_addressing"`
	RegisterInterval int64    `json:"registerinterval"`
	ActivateAgents   bool     `json:"activate_agents"`
}

// A Request is the call that a run job passes to the agent.
type Request struct {
	ID         string        `json:"id"`
	Caller     string        `json:"caller"`
	Sender     string        `json:"sender"`
	Collective string        `json:"collective"`
	Action     string        `json:"action"`
	Time       int64         `json:"time"`
	TTL        int64         `json:"ttl"`
	Inputs     agents.Inputs `json:"inputs"`
	// Limit is the action's time limit in seconds.
	Limit float64 `json:"limit"`
	// Marshalled is a hash of those inputs whose Ruby types are known. If it is set, the answer
	// has Marshalled in place of Data.
	Marshalled []byte `json:"marshalled,omitempty"`
}

// An Answer is the output of host.rb.
type Answer struct {
	Error      string
	Declined   bool
	Schema     agents.Schema
	Status     agents.Status
	Message    string
	Data       json.RawMessage
	Marshalled []byte
}

// NewJob returns a job for the named agent. The caller sets its Task.
func NewJob(cfg *config.Config, name, ddl string) Job {
	settings := PluginSettings(cfg)
	for key := range settings {
		// MCollective knows fewer ways to write a boolean.
		if agent, isSwitch := strings.CutSuffix(key, ".activate_agent"); isSwitch {
			settings[key] = strconv.FormatBool(config.ActivateAgent(agent).Get(cfg))
		}
	}
	settings[name+".activate_agent"] = "true"
	return Job{
		Agent: name, DDL: ddl, Libdirs: append([]string{}, config.LibDir.Get(cfg)...),
		ConfigFile: cfg.File(), PluginConf: settings,
		Agents: []string{}, Files: map[string]string{}, DDLs: map[string]string{},
		Config: jobConfig{
			Identity:         config.Identity.Get(cfg),
			Collectives:      config.Collectives.Get(cfg),
			MainCollective:   config.MainCollective.Get(cfg),
			ClassesFile:      config.ClassesFile.Get(cfg),
			LogLevel:         config.LogLevel.Get(cfg),
			LogFile:          config.LogFile.Get(cfg),
			Connector:        capitalize(config.Connector.Get(cfg)),
			SecurityProvider: capitalize(config.SecurityProvider.Get(cfg)),
			TTL:              int64(config.TTL.Get(cfg).Seconds()),
			DirectAddressing: config.DirectAddressing.Get(cfg),
			RegisterInterval: int64(config.RegisterInterval.Get(cfg).Seconds()),
			ActivateAgents:   config.ActivateAgents.Get(cfg),
		},
		ruby: Interpreter(cfg),
	}
}

// capitalize spells a plugin's name as MCollective's configuration holds it.
func capitalize(name string) string {
	first := min(1, len(name))
	return strings.ToUpper(name[:first]) + name[first:]
}

// rubyEnvironment returns those of this process's variables that tell Ruby where its libraries are.
func rubyEnvironment() (env []string) {
	for _, name := range []string{"RUBYLIB", "RUBYOPT", "GEM_HOME", "GEM_PATH"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// Interpreter returns the Ruby that runs a site's code. It prefers Puppet's own, which has MCollective where
// the puppet-agent package installed it.
func Interpreter(cfg *config.Config) string {
	puppets := "/opt/puppetlabs/puppet/bin/ruby"
	if runtime.GOOS == "windows" {
		puppets = filepath.Join(os.Getenv("ProgramFiles"), `Puppet Labs\Puppet\sys\ruby\bin\ruby.exe`)
	}
	switch {
	case cfg.IsSet(config.LegacyRuby):
		return config.LegacyRuby.Get(cfg)
	case textfile.Stat(puppets).Exists():
		return puppets
	}
	return "ruby"
}

// Run runs Ruby, and returns its answer and what it logged. The job is passed on
// standard input, where other users cannot see it.
func (j Job) Run(ctx context.Context) (a Answer, logged string, err error) {
	encoded, err := json.Marshal(j)
	if err != nil {
		return a, "", err
	}
	limit := protocol.MaxResult
	if j.Request != nil && j.Request.Marshalled != nil {
		limit = base64.StdEncoding.EncodedLen(limit)
	}
	command := runner.Command{
		Path: j.ruby, Args: []string{"-Eutf-8", "-"}, Limit: limit,
		Stdin: strings.NewReader(daemonScript + hostScript + "__END__\n" + string(encoded)),
	}
	command.Env = rubyEnvironment()
	result, err := runner.Run(ctx, command)
	logged = string(result.Stderr)
	switch {
	case err != nil:
	case strings.Contains(logged, "cannot load such file -- mcollective ("):
		err = fmt.Errorf("%s does not have the MCollective library; install it, or set legacy.ruby", j.ruby)
	case result.ExitCode != 0 && !json.Valid(result.Stdout): // Any agent's at_exit may fail after the answer.
		result.Stdout = nil
		err = fmt.Errorf("ruby: %w", result.Err())
	case result.StdoutSize > int64(limit):
		err = fmt.Errorf("the reply is larger than the limit of %d MiB", protocol.MaxResult>>20)
	case json.Unmarshal(result.Stdout, &a) != nil:
		err = errors.New("ruby ended without an answer")
	case a.Error != "":
		err = errors.New(a.Error)
	}
	return a, logged, err
}
