package broker

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/rs/zerolog"
)

// serverLog forwards nats-server's log to the broker's. Routine messages are logged
// at debug level.
type serverLog struct {
	log   zerolog.Logger
	fatal chan string
}

func (l serverLog) write(level zerolog.Level, format string, v []any) {
	text := fmt.Sprintf(format, v...)
	for _, routine := range []string{
		"authentication error",                  // The authenticator has logged the reason.
		"solicited routes will not be verified", // cluster.verify does verify them.
		"Readloop processing time", "Metalayer blocking snapshot",
		"Waiting for routing", "not established contact with a meta leader",
		"Falling behind in health check", "Health check OK", // watchStore reports a lag that lasts.
	} {
		if strings.Contains(text, routine) {
			level = zerolog.DebugLevel
		}
	}
	l.log.WithLevel(level).Str("component", "nats").Msg(text)
}

func (l serverLog) Noticef(format string, v ...any) {
	level := zerolog.DebugLevel
	if strings.Contains(fmt.Sprintf(format, v...), "Slow Consumer Detected") {
		level = zerolog.WarnLevel // It is the only record of why the connection was closed.
	}
	l.write(level, format, v)
}

func (l serverLog) Debugf(format string, v ...any) { l.write(zerolog.DebugLevel, format, v) }

func (l serverLog) Tracef(format string, v ...any) { l.write(zerolog.TraceLevel, format, v) }

func (l serverLog) Warnf(format string, v ...any) { l.write(zerolog.WarnLevel, format, v) }

func (l serverLog) Errorf(format string, v ...any) {
	level := zerolog.ErrorLevel
	if strings.Contains(format, "TLS handshake error") && slices.ContainsFunc(v, isRoutineHandshakeEnd) {
		level = zerolog.DebugLevel
	}
	l.write(level, format, v)
}

// isRoutineHandshakeEnd reports whether a log argument is the error of a handshake that a starting
// broker turned away, or that the client hung up on. A client that dials a pool does so on the
// other brokers when the first one answers.
func isRoutineHandshakeEnd(arg any) bool {
	err, _ := arg.(error)
	return errors.Is(err, errShed) || isHangUp(err)
}

// isHangUp reports whether the other end closed a connection without giving a reason. A TLS alert
// has the operation "remote error" instead.
func isHangUp(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "read" || op.Op == "write"
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

func (l serverLog) Fatalf(format string, v ...any) {
	select {
	case l.fatal <- fmt.Sprintf(format, v...):
	default:
	}
	l.write(zerolog.ErrorLevel, format, v)
}
