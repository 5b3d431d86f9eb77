package middleware

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"example.org/muster/internal/legacy/plain"
)

// Redis is a Redis server, used through its channels.
type Redis struct {
	Address  string
	Password string
	Database int
}

// The library prints to stderr what it also returns as errors.
var silenceRedis = sync.OnceFunc(logging.Disable)

func (r *Redis) address() string { return r.Address }

func (r *Redis) inbox(_, identity string) string {
	return fmt.Sprintf("mcollective::reply::%s::%d::%d", identity, os.Getpid(), rand.Uint32())
}

func channel(a Address) string {
	switch a.For {
	case Everyone:
		return a.Collective + "::server::agents"
	case OneNode:
		return a.Collective + "::server::direct::" + a.Name
	}
	return a.Name
}

func (r *Redis) dial(ctx context.Context, o *Options) (session, error) {
	silenceRedis()
	client := redis.NewClient(&redis.Options{
		Addr: r.Address, Password: r.Password, DB: r.Database,
		Protocol: 2, DisableIdentity: true, ContextTimeoutEnabled: true, PoolSize: 4, DialerRetries: 1,
		ReadTimeout: o.DialTimeout, WriteTimeout: o.DialTimeout,
		MaxRetries: -1, // A request that is published twice may run twice.
	})
	if err := client.Ping(ctx).Err(); err != nil {
		client.Close()
		return nil, err
	}
	s := &redisSession{client: client, feed: client.Subscribe(ctx), confirmed: make(chan struct{}, 1)}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	context.AfterFunc(s.ctx, func() { s.feed.Close(); client.Close() })
	go func() { s.end(s.receive(o)) }()
	return s, nil
}

type redisSession struct {
	client     *redis.Client
	feed       *redis.PubSub
	subscribed []string
	confirmed  chan struct{}
	pings      sync.Map // From a ping's text to the chan struct{} that its answer closes.
	ctx        context.Context
	end        context.CancelCauseFunc
}

func (s *redisSession) receive(o *Options) error {
	for {
		event, err := s.feed.Receive(s.ctx)
		if err != nil {
			return err
		}
		switch event := event.(type) {
		case *redis.Message:
			o.Deliver(unwrapRedis(event.Payload, o.MaxBody))
		case *redis.Pong:
			if waiter, ok := s.pings.LoadAndDelete(event.Payload); ok {
				close(waiter.(chan struct{}))
			}
		case *redis.Subscription:
			select {
			case s.confirmed <- struct{}{}:
			default:
			}
		}
	}
}

func unwrapRedis(payload string, limit int) Incoming {
	if len(payload) > wrappedSize(limit) {
		return Incoming{Err: errTooLarge(limit)}
	}
	v, err := plain.YAML{}.Decode([]byte(payload))
	if err != nil {
		return Incoming{Err: err}
	}
	message, _ := v.(plain.Hash)
	headers, _ := message.Get("headers").(plain.Hash)
	replyTo, _ := plain.Text(headers.Get("reply-to"))
	body, ok := plain.Text(message.Get("body"))
	switch {
	case !ok:
		return Incoming{Err: errors.New("a message has no body")}
	case len(body) > limit:
		return Incoming{Err: errTooLarge(limit)}
	}
	return Incoming{ReplyTo: replyTo, Body: []byte(body)}
}

func (s *redisSession) subscribe(ctx context.Context, a Address) error {
	name := channel(a)
	if slices.Contains(s.subscribed, name) {
		return nil
	}
	if err := s.feed.Subscribe(ctx, name); err != nil {
		s.end(err)
	}
	select {
	case <-s.confirmed:
		s.subscribed = append(s.subscribed, name)
		return nil
	case <-ctx.Done():
		s.end(context.Cause(ctx)) // A late confirmation would pass for the next one's.
	case <-s.ctx.Done():
	}
	return fmt.Errorf("subscribing to %s: %w", name, context.Cause(s.ctx))
}

func (s *redisSession) publish(ctx context.Context, m Outgoing) error {
	headers := plain.Hash{}
	if m.ReplyTo != "" {
		headers = append(headers, plain.Entry("reply-to", plain.String(m.ReplyTo)))
	}
	wrapped, err := plain.YAML{}.Encode(plain.Hash{
		plain.Field("body", plain.String(m.Body)), plain.Field("headers", headers),
	})
	if err != nil {
		return err
	}
	return s.client.Publish(ctx, channel(m.To), wrapped).Err()
}

func (s *redisSession) ping(ctx context.Context) error {
	text, answered := fmt.Sprint(rand.Uint64()), make(chan struct{})
	s.pings.Store(text, answered)
	defer s.pings.Delete(text)
	if err := s.feed.Ping(ctx, text); err != nil {
		return err
	}
	select {
	case <-answered:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	}
}

func (s *redisSession) wait() error {
	<-s.ctx.Done()
	return context.Cause(s.ctx)
}

func (s *redisSession) close() { s.end(net.ErrClosed) }

// A Record is what a node keeps about itself in Redis.
type Record struct {
	Collectives, Agents, Classes []string
	Facts                        map[string]string
}

// Record stores r where MCollective's Redis discovery looks for it.
func (l *Link) Record(ctx context.Context, r Record) error {
	s, err := l.session(ctx)
	if err != nil {
		return err
	}
	return s.record(ctx, l.options.Identity, r)
}

func (s *redisSession) record(ctx context.Context, identity string, r Record) error {
	seen := redis.Z{Score: float64(time.Now().Unix()), Member: identity}
	_, err := s.client.TxPipelined(ctx, func(batch redis.Pipeliner) error {
		for kind, names := range map[string][]string{"collective": r.Collectives, "agent": r.Agents, "class": r.Classes} {
			for _, name := range names {
				batch.ZAdd(ctx, "mcollective::"+kind+"::"+name, seen)
			}
		}
		facts := "mcollective::facts::" + identity
		batch.Del(ctx, facts)
		if len(r.Facts) > 0 {
			batch.HSet(ctx, facts, r.Facts)
		}
		return nil
	})
	return err
}
