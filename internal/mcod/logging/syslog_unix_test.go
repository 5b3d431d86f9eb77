//go:build unix

package logging

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
)

func TestSyslogGetsFacilityAndSeverity(t *testing.T) {
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	if err := server.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	// RFC 5424: the priority is eight times the facility, plus the severity.
	for _, c := range []struct {
		facility string
		level    zerolog.Level
		want     string
	}{
		{"user", zerolog.InfoLevel, "<14>"}, {"daemon", zerolog.ErrorLevel, "<27>"},
		{"local0", zerolog.DebugLevel, "<135>"}, {"local7", zerolog.WarnLevel, "<188>"},
	} {
		sink, err := dialSyslog("udp", server.LocalAddr().String(), c.facility)
		if err != nil {
			t.Fatal(err)
		}
		log := zerolog.New(&Output{sink: sink})
		log.WithLevel(c.level).Msg(controlText)
		sink.Close()
		packet := make([]byte, 4096)
		n, _, err := server.ReadFrom(packet)
		if err != nil {
			t.Fatal(err)
		}
		got := string(packet[:n])
		if !strings.HasPrefix(got, c.want) || !strings.Contains(got, " mcod[") {
			t.Errorf("%s at %v sent %q, want %s and the tag mcod", c.facility, c.level, got, c.want)
		}
		expectOneSafeLine(t, got)
	}
}
