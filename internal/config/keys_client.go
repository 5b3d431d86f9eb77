package config

import (
	"errors"
	"runtime"
	"strconv"
	"strings"
)

// The keys that programs read. Their declarations below describe them.
const (
	TTL                     Duration = "ttl"
	DefaultOnline           Bool     = "default_online"
	DefaultDiscoveryMethod  Choice   = "default_discovery_method"
	DefaultDiscoveryOptions List     = "default_discovery_options"
	DiscoveryTimeout        Duration = "discovery_timeout"
	DefaultBatchSize        Text     = "default_batch_size"
	DefaultBatchSleepTime   Duration = "default_batch_sleep_time"
	LimitMethod             Choice   = "rpclimitmethod"
	Color                   Bool     = "color"
)

func clientKeys() []declaration {
	return []declaration{
		{Key: TTL, Roles: Client, Default: "60", Check: checkPositiveTime,
			Doc: "How long a request stays valid (`--ttl`)."},
		{Key: DefaultOnline, Roles: Client, Default: "false",
			Doc: "Leave down nodes out of every command (`--online`)."},
		{
			Key:     DefaultDiscoveryMethod,
			Roles:   Client,
			Choices: []string{"roster", "mc", "flatfile", "stdin"},
			Default: "roster",
			Doc: "Where targets come from (`--dm`): " +
				"the broker's roster, a timed broadcast, a file or standard input.",
		},
		{Key: DefaultDiscoveryOptions, Roles: Client, Accumulates: true,
			Doc: "For `flatfile`, the file of names (`--do`). Repeats add up."},
		{Key: DiscoveryTimeout, Roles: Client, Default: "2s", Check: checkPositiveTime,
			Doc: "How long broadcast discovery collects answers (`--dt`)."},
		{Key: DefaultBatchSize, Roles: Client, Default: "0", Check: checkAmount,
			Doc: "Call this many nodes at a time, `N` or `N%` (`--batch`); 0 calls all at once."},
		{Key: DefaultBatchSleepTime, Roles: Client, Default: "1s",
			Doc: "The pause between batches (`--batch-sleep`)."},
		{Key: LimitMethod, Roles: Client, Choices: []string{"first", "random"}, Default: "first",
			Doc: "Which nodes `--limit` keeps: the first by identity, or a random choice."},
		{Key: Color, Roles: Client, Default: "true; false on Windows",
			Derive: func(*Config) string { return strconv.FormatBool(runtime.GOOS != "windows") },
			Doc:    "Use colour on a terminal. `NO_COLOR` also turns it off."},
	}
}

func checkAmount(s string) error {
	digits, percent := strings.CutSuffix(s, "%")
	n, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 31)
	if err != nil || percent && (n == 0 || n > 100) {
		return errors.New("must be a number of nodes, or a percentage from 1% to 100%")
	}
	return nil
}
