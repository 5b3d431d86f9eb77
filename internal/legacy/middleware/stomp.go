package middleware

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"example.org/muster/internal/legacy/stomp"
)

const (
	// expirySlack is how long past its TTL a message stays on the middleware.
	expirySlack = 10 * time.Second
	// RabbitMQ subscribes by itself to a reply address with this prefix.
	tempQueue = "/temp-queue/"
)

// Stomp is an ActiveMQ or RabbitMQ server.
type Stomp struct {
	// Options lacks TLS, MaxBody and Deliver.
	stomp.Options
	// LoadTLS, if set, is called for each connection, so that renewed
	// certificates are used.
	LoadTLS func() (*tls.Config, error)

	RabbitMQ      bool
	Base64        bool
	Multiplex     bool // One broadcast destination serves all agents.
	Priority      int  // ActiveMQ's.
	ReplyExchange bool // RabbitMQ's.
}

func (s *Stomp) address() string { return s.Address }

// inbox keeps MCollective's prefixes, on which sites base their access rules.
func (s *Stomp) inbox(collective, identity string) string {
	switch serial := rand.Uint32(); {
	case !s.RabbitMQ:
		return fmt.Sprintf("/queue/%s.reply.%s_%d.%d", collective, identity, os.Getpid(), serial)
	case s.ReplyExchange:
		return fmt.Sprintf("/exchange/mcollective_reply/%s_%d_%d", identity, os.Getpid(), serial)
	default:
		return fmt.Sprintf("%smcollective_reply_%d", tempQueue, serial)
	}
}

func (s *Stomp) destination(a Address) string {
	switch {
	case a.For == ReplyQueue:
		return a.Name
	case s.RabbitMQ && a.For == OneNode:
		return "/exchange/" + a.Collective + "_directed/" + a.Name
	case s.RabbitMQ && s.Multiplex:
		return "/exchange/" + a.Collective + "_broadcast"
	case s.RabbitMQ:
		return "/exchange/" + a.Collective + "_broadcast/" + a.Name
	case a.For == OneNode:
		return "/queue/" + a.Collective + ".nodes"
	case s.Multiplex:
		return "/topic/" + a.Collective + ".agents"
	}
	return "/topic/" + a.Collective + "." + a.Name + ".agent"
}

func (s *Stomp) dial(ctx context.Context, o *Options) (_ session, err error) {
	options := s.Options
	if s.LoadTLS != nil {
		if options.TLS, err = s.LoadTLS(); err != nil {
			return nil, err
		}
	}
	options.MaxBody = o.MaxBody
	if s.Base64 {
		options.MaxBody = wrappedSize(o.MaxBody)
	}
	options.Deliver = func(f stomp.Frame) { o.Deliver(s.unwrap(f, o.MaxBody)) }
	conn, err := stomp.Dial(ctx, options)
	if err != nil {
		return nil, err
	}
	return &stompSession{server: s, conn: conn, identity: o.Identity}, nil
}

func (s *Stomp) unwrap(f stomp.Frame, limit int) Incoming {
	body := f.Body
	if s.Base64 {
		var err error
		if body, err = base64.StdEncoding.AppendDecode(nil, body); err != nil {
			return Incoming{Err: fmt.Errorf("a message is not in Base64, "+
				"so the base64 setting differs between the ends: %w", err)}
		}
	}
	if f.TooLarge || len(body) > limit {
		return Incoming{Err: errTooLarge(limit)}
	}
	return Incoming{ReplyTo: f.Headers["reply-to"], Body: body}
}

type stompSession struct {
	server     *Stomp
	conn       *stomp.Conn
	identity   string
	subscribed []string
	closing    sync.Once
}

func (s *stompSession) subscribe(ctx context.Context, a Address) error {
	destination := s.server.destination(a)
	if strings.HasPrefix(destination, tempQueue) || slices.Contains(s.subscribed, destination) {
		return nil
	}
	headers := stomp.Headers{}
	if a.For == OneNode && !s.server.RabbitMQ {
		headers["selector"] = "mc_identity = '" + strings.ReplaceAll(a.Name, "'", "''") + "'"
	}
	if err := s.conn.Subscribe(ctx, destination, headers); err != nil {
		return fmt.Errorf("subscribing to %s: %w", destination, err)
	}
	s.subscribed = append(s.subscribed, destination)
	return nil
}

func (s *stompSession) publish(_ context.Context, m Outgoing) error {
	headers, life := stomp.Headers{"mc_sender": s.identity}, m.TTL+expirySlack
	if m.ReplyTo != "" {
		headers["reply-to"] = m.ReplyTo
	}
	if s.server.RabbitMQ {
		headers["expiration"] = strconv.FormatInt(life.Milliseconds(), 10)
	} else {
		now := time.Now()
		headers["timestamp"] = strconv.FormatInt(now.UnixMilli(), 10)
		headers["expires"] = strconv.FormatInt(now.Add(life).UnixMilli(), 10)
		if m.To.For == OneNode {
			headers["mc_identity"] = m.To.Name
		}
		if s.server.Priority > 0 {
			headers["priority"] = strconv.Itoa(s.server.Priority)
		}
	}
	if s.server.Base64 {
		// In lines of 60 characters, as Ruby writes it.
		var lines bytes.Buffer
		for piece := range slices.Chunk(m.Body, 45) {
			lines.Write(append(base64.StdEncoding.AppendEncode(lines.AvailableBuffer(), piece), '\n'))
		}
		m.Body = lines.Bytes()
	}
	return s.conn.Send(s.server.destination(m.To), headers, m.Body)
}

func (s *stompSession) record(context.Context, string, Record) error {
	return errors.New("only Redis keeps records")
}

func (s *stompSession) ping(ctx context.Context) error { return s.conn.Ping(ctx) }

func (s *stompSession) wait() error { return s.conn.Wait() }
func (s *stompSession) close()      { s.closing.Do(func() { s.conn.Close() }) }
