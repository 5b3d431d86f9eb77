package mco

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"
)

// A progress is a progress bar on the terminal's last line. The methods of a nil progress do
// nothing.
type progress struct {
	done  atomic.Int64
	close func()
}

// progress starts a bar on stderr, and returns nil if no bar should be shown. label formats the
// text beside the bar; if it is nil, the text is "DONE / TOTAL". The caller must call end.
func (a *app) progress(total int64, label func(done int64) string) *progress {
	s := a.stderr
	if !s.escapes || a.quiet || total <= 0 {
		return nil
	}
	if label == nil {
		label = func(done int64) string { return fmt.Sprintf("%d / %d", done, total) }
	}
	p, started := new(progress), time.Now()
	draw := func() {
		done := min(p.done.Load(), total)
		text := fmt.Sprintf(" %s  %s", label(done), time.Since(started).Truncate(time.Second))
		cells := int64(min(40, s.width()-utf8.RuneCountInString(text)-1))
		s.screen.Lock()
		defer s.screen.Unlock()
		if cells > 0 && !s.screen.midLine {
			full := int(cells * done / total)
			filled := s.paint(cyan, strings.Repeat("█", full))
			empty := s.paint(faint, strings.Repeat("░", int(cells)-full))
			fmt.Fprint(s.file, eraseLine+filled+empty+text)
			s.screen.status = s.file
		}
	}
	quit, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		tick := time.Tick(100 * time.Millisecond)
		for {
			select {
			case <-tick:
				draw()
			case <-quit:
				s.screen.Lock()
				defer s.screen.Unlock()
				s.screen.erase()
				return
			}
		}
	}()
	p.close = sync.OnceFunc(func() {
		close(quit)
		<-ended
	})
	return p
}

func (p *progress) set(done int64) {
	if p != nil {
		p.done.Store(done)
	}
}

// end removes the bar. It may be called more than once.
func (p *progress) end() {
	if p != nil {
		p.close()
	}
}

func (a *app) byteProgress(f *outputFlags, total int64) *progress {
	if f.noProgress || f.onlyErrors {
		return nil
	}
	return a.progress(total, func(done int64) string { return byteCount(done) + " / " + byteCount(total) })
}
