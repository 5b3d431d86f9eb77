//go:build !windows

package logging

import (
	"log/syslog"

	"github.com/rs/zerolog"
)

type syslogSink struct {
	*syslog.Writer
	levels zerolog.LevelWriter
}

func openSyslog(facility string) (sink, error) { return dialSyslog("", "", facility) }

// dialSyslog connects to the host's own syslog if network is empty.
func dialSyslog(network, address, facility string) (sink, error) {
	facilities := map[string]syslog.Priority{
		"kern":     syslog.LOG_KERN,
		"user":     syslog.LOG_USER,
		"mail":     syslog.LOG_MAIL,
		"daemon":   syslog.LOG_DAEMON,
		"auth":     syslog.LOG_AUTH,
		"syslog":   syslog.LOG_SYSLOG,
		"lpr":      syslog.LOG_LPR,
		"news":     syslog.LOG_NEWS,
		"uucp":     syslog.LOG_UUCP,
		"cron":     syslog.LOG_CRON,
		"authpriv": syslog.LOG_AUTHPRIV,
		"ftp":      syslog.LOG_FTP,
		"local0":   syslog.LOG_LOCAL0,
		"local1":   syslog.LOG_LOCAL1,
		"local2":   syslog.LOG_LOCAL2,
		"local3":   syslog.LOG_LOCAL3,
		"local4":   syslog.LOG_LOCAL4,
		"local5":   syslog.LOG_LOCAL5,
		"local6":   syslog.LOG_LOCAL6,
		"local7":   syslog.LOG_LOCAL7,
	}
	w, err := syslog.Dial(network, address, facilities[facility]|syslog.LOG_INFO, "mcod")
	if err != nil {
		return nil, err
	}
	return syslogSink{w, zerolog.SyslogLevelWriter(w)}, nil
}

func (s syslogSink) write(level zerolog.Level, entry []byte) error {
	_, err := s.levels.WriteLevel(level, entry)
	return err
}
