package middleware

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.org/muster/internal/legacy/stomp"
)

// A fakeServer lets the clock be faked too. The real ones are in test/legacy.
type fakeServer struct {
	name     string
	dials    int
	sessions chan *fakeSession // Nil for a server that refuses.
}

type fakeSession struct {
	subscribed []Address
	ctx        context.Context
	end        context.CancelFunc
}

func (s *fakeServer) address() string          { return s.name }
func (s *fakeServer) inbox(_, _ string) string { return "inbox" }

func (s *fakeServer) dial(context.Context, *Options) (session, error) {
	s.dials++
	if s.sessions == nil {
		return nil, errors.New("refused")
	}
	opened := &fakeSession{}
	opened.ctx, opened.end = context.WithCancel(context.Background())
	s.sessions <- opened
	return opened, nil
}

func (s *fakeSession) subscribe(_ context.Context, a Address) error {
	s.subscribed = append(s.subscribed, a)
	return nil
}
func (s *fakeSession) publish(context.Context, Outgoing) error { return nil }
func (s *fakeSession) ping(context.Context) error              { return s.ctx.Err() }
func (s *fakeSession) wait() error                             { <-s.ctx.Done(); return s.ctx.Err() }
func (s *fakeSession) close()                                  { s.end() }

func TestFailoverKeepsEverySubscription(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := &fakeServer{
			name: "a", sessions: make(chan *fakeSession, 1),
		}, &fakeServer{name: "b", sessions: make(chan *fakeSession, 1)}
		want := []Address{{Name: "rpcutil"}, {Name: "late"}}
		l := Open(Options{Pool: []Server{first, second}, DialTimeout: time.Second}, want[0])
		defer l.Close()
		if err := errors.Join(
			l.Wait(t.Context()), l.Subscribe(t.Context(), want[1]), l.Subscribe(t.Context(), want[1]),
		); err != nil {
			t.Fatal(err)
		}
		(<-first.sessions).end()
		next := <-second.sessions
		synctest.Wait()
		if !slices.Equal(next.subscribed, want) {
			t.Errorf("subscribed to %v", next.subscribed)
		}
	})
}

func TestADeadPoolIsRetriedEverMoreSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &fakeServer{name: "a"}
		l := Open(Options{Pool: []Server{server}, DialTimeout: time.Second, MaxDelay: 30 * time.Second})
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		err := l.Publish(ctx, Outgoing{})
		l.Close()
		if err == nil || !strings.Contains(err.Error(), "a: refused") || server.dials < 20 || server.dials > 55 {
			t.Errorf("after %d attempts: %v", server.dials, err)
		}
	})
}

func TestMessagesThatCannotBeUnwrapped(t *testing.T) {
	encoded := &Stomp{Base64: true}
	for want, m := range map[string]Incoming{
		"base64 setting differs": encoded.unwrap(stomp.Frame{Body: []byte("\x04\x08{")}, 1<<20),
		"limit of 1 MiB":         encoded.unwrap(stomp.Frame{TooLarge: true}, 1<<20),
		"limit of 2 MiB":         unwrapRedis(":body: "+strings.Repeat("x", 2<<20+1), 2<<20),
		"not plain data":         unwrapRedis("--- !ruby/object:OpenStruct {}", 1<<20),
		"no body":                unwrapRedis("hello", 1<<20),
	} {
		if m.Err == nil || !strings.Contains(m.Err.Error(), want) || m.Body != nil {
			t.Errorf("got %v, want %q", m.Err, want)
		}
	}
}

func (s *fakeSession) record(context.Context, string, Record) error { return errors.ErrUnsupported }
