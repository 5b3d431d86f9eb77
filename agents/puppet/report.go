package puppet

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"example.org/muster/internal/base/textfile"
)

type logLine struct {
	Time    int64  `json:"time"`
	TimeUTC int64  `json:"time_utc"`
	Level   string `json:"level"`
	Source  string `json:"source"`
	Message string `json:"msg"`
}

// A verdict is what a run report says about a run, and its summary does not.
type verdict struct {
	// known is false if the run left no report.
	known bool
	// failed is also true of a run that timed out, or that could not generate some resources.
	failed bool
	// fellBack is true if the run got no catalog from the server, and so applied the cached one.
	fellBack bool
}

// readVerdict reads a run report unless it is older than the summary, which Puppet writes first.
// A report can have many megabytes, so it is not parsed. Only its own keys begin a line.
func readVerdict(path string, summarized time.Time) (verdict, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return verdict{}, nil
	}
	if err != nil {
		return verdict{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.ModTime().Before(summarized) {
		return verdict{}, err
	}
	v := verdict{known: true}
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, math.MaxInt)
	for lines.Scan() {
		switch string(lines.Bytes()) {
		case "status: failed":
			v.failed = true
		case "cached_catalog_status: on_failure":
			v.fellBack = true
		}
	}
	return v, lines.Err()
}

// readLogs returns the log of a run report. The report is tagged as Ruby
// objects, which are read as plain maps.
func readLogs(path string) ([]logLine, error) {
	lines := []logLine{}
	text, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return lines, nil
	}
	if err != nil {
		return nil, err
	}
	var report struct {
		Logs []struct{ Level, Source, Message, Time string }
	}
	if err := yaml.Unmarshal(text, &report); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, entry := range report.Logs {
		line := logLine{
			Level:   strings.TrimPrefix(entry.Level, ":"),
			Source:  entry.Source,
			Message: strings.TrimRight(entry.Message, "\n"),
		}
		for _, form := range []string{time.RFC3339, "2006-01-02 15:04:05 Z07:00"} { // Puppet 5 and later; earlier.
			if at, err := time.Parse(form, entry.Time); err == nil {
				line.Time, line.TimeUTC = at.Unix(), at.Unix()
			}
		}
		lines = append(lines, line)
	}
	return lines, nil
}
