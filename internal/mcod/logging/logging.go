// Package logging makes a daemon's log: on the console, in a file or in syslog.
package logging

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/config"
)

// New returns the configured log, and the output behind it.
func New(cfg *config.Config, console io.Writer) (zerolog.Logger, *Output, error) {
	out := &Output{console: console}
	if err := out.Configure(cfg); err != nil {
		return zerolog.Nop(), nil, err
	}
	return zerolog.New(out).Level(zerolog.DebugLevel).With().Timestamp().Logger(), out, nil
}

// An Output is a log's destination and minimum level, which a reload can change. It
// is safe for concurrent use.
type Output struct {
	console io.Writer

	mu    sync.Mutex
	level zerolog.Level
	sink  sink
}

// A sink takes entries as lines of JSON.
type sink interface {
	write(level zerolog.Level, entry []byte) error
	Close() error
}

// Configure switches to cfg's destination and level. If it fails, the current ones
// stay in use.
func (o *Output) Configure(cfg *config.Config) error {
	level, err := zerolog.ParseLevel(config.LogLevel.Get(cfg))
	if err != nil {
		return err
	}
	var next sink
	switch config.LoggerType.Get(cfg) {
	case "file":
		next, err = openFile(config.LogFile.Get(cfg), config.MaxLogSize.Get(cfg), config.KeepLogs.Get(cfg))
	case "syslog":
		next, err = openSyslog(config.LogFacility.Get(cfg))
	default:
		next = consoleSink{o.console}
	}
	if err != nil {
		return fmt.Errorf("%s: opening the log: %w", cfg.Source(config.LoggerType), err)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.sink != nil {
		o.sink.Close()
	}
	o.level, o.sink = level, next
	return nil
}

// SetLevel switches to cfg's level alone.
func (o *Output) SetLevel(cfg *config.Config) {
	level, _ := zerolog.ParseLevel(config.LogLevel.Get(cfg)) // Each of the key's choices is a level.
	o.mu.Lock()
	defer o.mu.Unlock()
	o.level = level
}

// Write implements io.Writer.
func (o *Output) Write(entry []byte) (int, error) { return o.WriteLevel(zerolog.NoLevel, entry) }

// WriteLevel implements zerolog.LevelWriter.
func (o *Output) WriteLevel(level zerolog.Level, entry []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if level < o.level {
		return len(entry), nil
	}
	return len(entry), o.sink.write(level, printable.JSON(entry))
}

// Close closes the destination.
func (o *Output) Close() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.sink.Close()
}

type consoleSink struct{ w io.Writer }

func (consoleSink) Close() error { return nil }

func (c consoleSink) write(_ zerolog.Level, entry []byte) error {
	var text strings.Builder
	formatter := zerolog.ConsoleWriter{Out: &text, NoColor: true, TimeFormat: time.DateTime}
	if _, err := formatter.Write(entry); err != nil {
		return err
	}
	_, err := io.WriteString(c.w, printable.Line(strings.TrimSuffix(text.String(), "\n"))+"\n")
	return err
}
