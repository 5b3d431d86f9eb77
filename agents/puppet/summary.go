package puppet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"go.yaml.in/yaml/v3"

	"example.org/muster/agents"
	"example.org/muster/facts"
	"example.org/muster/internal/base/textfile"
)

// age says when the last run ended. Since is nil if Puppet has never run.
type age struct {
	LastRun int64  `json:"lastrun"`
	Since   *int64 `json:"since_lastrun"`
}

type counts struct {
	Total     int `json:"total_resources" yaml:"total"`
	Changed   int `json:"changed_resources" yaml:"changed"`
	Corrected int `json:"corrected_resources" yaml:"corrective_change"`
	OutOfSync int `json:"out_of_sync_resources" yaml:"out_of_sync"`
	Failures  int `json:"failed_resources" yaml:"failed"`
	// NotRestarted counts services whose refresh failed.
	NotRestarted int `json:"-" yaml:"failed_to_restart"`
}

// A lastRun is what Puppet's summary file and report say.
type lastRun struct {
	age
	counts
	// Failed is also true of a run that got no new catalog, in which no resource need have failed.
	Failed        bool    `json:"failed"`
	ConfigVersion *string `json:"config_version"`
	TotalTime     float64 `json:"total_time"`
	RetrievalTime float64 `json:"config_retrieval_time"`

	report  verdict
	written time.Time
	text    []byte
}

func (l *layout) lastRun() (lastRun, error) {
	path, written, err := newestFile(l.summaries)
	if path == "" {
		return lastRun{}, err
	}
	last, err := readSummary(path)
	if err != nil {
		return lastRun{}, err
	}
	last.written = written
	last.report, err = readVerdict(l.report, written)
	last.Failed = last.Failed || last.report.failed || last.report.fellBack
	return last, err
}

// newestFile returns the path that was written last, or "" if none exists or there is an error.
func newestFile(paths []string) (newest string, written time.Time, err error) {
	for _, path := range paths {
		switch info, err := os.Stat(path); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return "", time.Time{}, err
		case newest == "" || info.ModTime().After(written):
			newest, written = path, info.ModTime()
		}
	}
	return newest, written, nil
}

func readSummary(path string) (lastRun, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return lastRun{}, err
	}
	var file struct {
		Version   struct{ Config *string }
		Resources counts
		Time      struct {
			LastRun   int64 `yaml:"last_run"`
			Total     float64
			Retrieval float64 `yaml:"config_retrieval"`
		}
	}
	if err := yaml.Unmarshal(text, &file); err != nil {
		return lastRun{}, fmt.Errorf("%s: %w", path, err)
	}
	if file.Time.LastRun <= 0 {
		return lastRun{}, fmt.Errorf("%s has no time.last_run", path)
	}
	return lastRun{
		age:           age{file.Time.LastRun, new(max(0, time.Now().Unix()-file.Time.LastRun))},
		counts:        file.Resources,
		Failed:        file.Version.Config == nil || file.Resources.Failures > 0 || file.Resources.NotRestarted > 0,
		ConfigVersion: file.Version.Config,
		TotalTime:     file.Time.Total,
		RetrievalTime: file.Time.Retrieval,
		text:          text,
	}, nil
}

type summaryInputs struct {
	Logs bool `json:"logs"`
}

type summary struct {
	lastRun
	Summary facts.Set      `json:"summary"`
	Types   map[string]int `json:"type_distribution"`
	Logs    []logLine      `json:"logs"`
}

func (m *manager) lastRunSummary(ctx context.Context, _ *agents.Request, in summaryInputs) (*summary, error) {
	l, err := m.puppet.layout(ctx)
	if err != nil {
		return nil, err
	}
	out := &summary{Types: map[string]int{}, Logs: []logLine{}}
	out.lastRun, err = l.lastRun()
	if err != nil {
		return nil, err
	}
	if out.text != nil {
		out.Summary, err = facts.Parse(out.text)
		if err != nil {
			return nil, err
		}
	}
	listed, err := l.listedResources()
	if err != nil {
		return nil, err
	}
	for _, ref := range listed {
		out.Types[ref.displayType()]++
	}
	if in.Logs {
		out.Logs, err = readLogs(l.report)
		if err != nil {
			return nil, err
		}
	}
	return out, nil
}

func (m *manager) lookupResource(ctx context.Context, argument string) (json.RawMessage, error) {
	ref, ok := parseReference(argument)
	if !ok && argument != "" {
		return nil, fmt.Errorf("resource takes a reference such as File[/etc/motd], not %q", argument)
	}
	l, err := m.puppet.layout(ctx)
	if err != nil {
		return nil, err
	}
	last, err := l.lastRun()
	if err != nil {
		return nil, err
	}
	managed, err := l.manages(ref)
	if err != nil {
		return nil, err
	}
	if last.Since == nil {
		// Puppet has never run, so there are no figures.
		return json.Marshal(struct {
			LastRun int64 `json:"lastrun"`
			Managed bool  `json:"managed"`
		}{Managed: managed})
	}
	return json.Marshal(struct {
		lastRun
		Managed bool `json:"managed"`
	}{last, managed})
}
