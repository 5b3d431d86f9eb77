package puppet

import (
	"errors"
	"fmt"
	"io/fs"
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
