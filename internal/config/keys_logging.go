package config

import (
	"strings"
)

// The keys that programs read. Their declarations below describe them.
const (
	LoggerType  Choice = "logger_type"
	LogLevel    Choice = "loglevel"
	LogFile     Path   = "logfile"
	MaxLogSize  Size   = "max_log_size"
	KeepLogs    Int    = "keeplogs"
	LogFacility Choice = "logfacility"
)

func loggingKeys() []declaration {
	const daemons = Node | Broker
	facilities := strings.Fields("user daemon auth authpriv cron ftp kern lpr mail news syslog uucp " +
		"local0 local1 local2 local3 local4 local5 local6 local7")
	return []declaration{
		{Key: LoggerType, Roles: daemons, Choices: []string{"console", "file", "syslog"},
			Default: "`file` if `logfile` is set, else `console`",
			Derive: func(c *Config) string {
				if c.IsSet(LogFile) {
					return "file"
				}
				return "console"
			},
			Doc: "Where a daemon logs. The console is standard error."},
		{Key: LogLevel, InBundle: true, Roles: daemons, Choices: []string{"debug", "info", "warn", "error", "fatal"}, Default: "info",
			Doc: "The least severe messages that are logged."},
		{Key: LogFile, When: logsTo("file"), Roles: daemons, Default: "{statedir}/mcod.log", Doc: "The log, as JSON lines."},
		{Key: MaxLogSize, When: logsTo("file"), Roles: daemons, Default: "2M",
			Doc: "Rotate the log at this size; 0 leaves rotation to another program."},
		{Key: KeepLogs, When: logsTo("file"), Roles: daemons, Default: "5",
			Doc: "How many rotated logs to keep; 0 leaves rotation to another program."},
		{Key: LogFacility, When: logsTo("syslog"), Roles: daemons, Choices: facilities, Default: "user", Doc: "The syslog facility."},
	}
}
