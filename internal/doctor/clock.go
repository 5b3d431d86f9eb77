package doctor

import (
	"fmt"
	"time"

	"example.org/muster/internal/wire/protocol"
)

// Skew returns the least amount by which another clock is ahead of this host's; it is negative if
// that clock is behind. The other clock showed reading at some time between earliest and latest.
func Skew(reading, earliest, latest time.Time) time.Duration {
	return max(reading.Sub(latest), 0) + min(reading.Sub(earliest), 0)
}

// Clock records a warning or a problem if another host's clock is noticeably ahead or behind.
func (r *Report) Clock(host string, ahead time.Duration) {
	side := "ahead of"
	if ahead < 0 {
		side = "behind"
	}
	message := fmt.Sprintf("the clock of %s is %v %s this host's", host, ahead.Abs().Round(time.Second), side)
	if ahead.Abs() > protocol.MaxSkew {
		r.Fail("clock", fmt.Sprintf("%s; past %v, requests are refused", message, protocol.MaxSkew), FixClock)
	} else if ahead.Abs() > noticeableSkew {
		r.Warn("clock", message, FixClock)
	}
}

const (
	// noticeableSkew is well above the error of a working time service.
	noticeableSkew = 5 * time.Second

	// FixClock is the fix for a wrong clock.
	FixClock = "set the clocks, and keep them in step with NTP (timedatectl set-ntp true, or w32tm /resync)"
)
