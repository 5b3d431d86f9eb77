package doctor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"example.org/muster/internal/config"
	"example.org/muster/internal/data/factsource"
)

func (r *Report) facts(ctx context.Context, cfg *config.Config) {
	const check = "facts"
	before := len(r.Findings)

	// Only the fact files are read. Running facts.command would store its result, and doctor changes nothing.
	settings := map[string]string{"facts.builtin": "false", "classesfile": config.ClassesFile.Get(cfg)}
	if cfg.IsSet(config.FactFiles) {
		settings["plugin.yaml"] = strings.Join(config.FactFiles.Get(cfg), string(filepath.ListSeparator))
	}
	files, err := config.Of(config.Node, cfg.Dir(), settings)
	if err != nil {
		r.Fail(check, err.Error(), "correct plugin.yaml or classesfile")
		return
	}
	for _, problem := range factsource.Open(ctx, files, zerolog.Nop()).Current().Problems {
		r.Fail(check, problem, "correct the file, or what writes it; until then filters see old facts, or none")
	}

	limit := config.DoctorFactsMaxAge.Get(cfg)
	for _, path := range config.FactFiles.Get(cfg) {
		if info, err := os.Stat(path); err == nil && limit > 0 && time.Since(info.ModTime()) > limit {
			r.Warn(check, fmt.Sprintf("%s was last written on %s", path, formatTime(info.ModTime())),
				"see that what writes it still runs; if it is not meant to change, set doctor.facts_max_age = 0")
		}
	}
	if command := config.FactsCommand.Get(cfg); command != "" {
		fix := "see that the node runs, and read its log; the command is at " + cfg.Source(config.FactsCommand)
		period := config.FactsCommandInterval.Get(cfg) + config.FactsCommandSplay.Get(cfg) +
			config.FactsCommandTimeout.Get(cfg)
		if info, err := os.Stat(filepath.Join(config.StateDir.Get(cfg), "command-facts.json")); err != nil {
			r.Warn(check, "facts.command has not yet given facts", fix)
		} else if time.Since(info.ModTime()) > 2*period {
			r.Warn(check, "facts.command last gave facts on "+formatTime(info.ModTime()), fix)
		}
	}
	r.okSince(before, check, "every source is readable and fresh")
}
