// Package wire is MCollective 2's protocol: its envelopes, its psk and ssl
// signatures, the bodies of calls, and its filters. It does no network I/O.
package wire

import (
	"errors"
	"fmt"
	"math"
	"time"

	"example.org/muster/internal/legacy/plain"
	"example.org/muster/internal/wire/protocol"
)

// A Request is a request's envelope. The signature covers only Body and, under ssl,
// Caller, Time and TTL.
type Request struct {
	ID, Sender, Collective, Agent string
	// Caller is set by OpenRequest, and ignored by SealRequest.
	Caller string
	Filter plain.Value
	Time   time.Time
	TTL    time.Duration
	Body   plain.Value
}

// A Reply is signed only in its Body.
type Reply struct {
	ID, Sender, Agent string
	Body              plain.Value
}

// SealRequest signs and encodes a request.
func (s *Security) SealRequest(r Request) ([]byte, error) {
	sent, ttl := plain.Int(r.Time.Unix()), plain.Int(int64(math.Ceil(r.TTL.Seconds())))
	body := r.Body
	if s.signsTimes {
		body = plain.Hash{plain.Field("ssl_msg", body), plain.Field("ssl_ttl", ttl), plain.Field("ssl_msgtime", sent)}
	}
	return s.seal(body, plain.Hash{
		textField("senderid", r.Sender), textField("requestid", r.ID), plain.Field("filter", r.Filter),
		textField("collective", r.Collective), textField("agent", r.Agent), textField("callerid", s.Caller),
		plain.Field("ttl", ttl), plain.Field("msgtime", sent),
	})
}

// SealReply signs and encodes a reply.
func (s *Security) SealReply(r Reply) ([]byte, error) {
	return s.seal(r.Body, plain.Hash{
		textField("senderid", r.Sender), textField("requestid", r.ID), textField("senderagent", r.Agent),
		plain.Field("msgtime", plain.Int(time.Now().Unix())),
	})
}

func textField(name, text string) plain.Pair { return plain.Field(name, plain.String(text)) }

func (s *Security) seal(body plain.Value, envelope plain.Hash) ([]byte, error) {
	encoded, err := s.codec.Encode(body)
	if err != nil {
		return nil, err
	}
	hash, err := s.sign(encoded)
	if err != nil {
		return nil, err
	}
	return s.codec.Encode(append(envelope, textField("body", string(encoded)), textField("hash", hash)))
}

// OpenRequest decodes and verifies a request. It does not check the time. If it returns an
// error, any names that it has set are well formed but unverified.
func (s *Security) OpenRequest(data []byte) (r Request, err error) {
	e := s.decode(data)
	r = Request{
		ID: e.name("requestid", protocol.ValidName), Sender: e.name("senderid", protocol.ValidName),
		Collective: e.name("collective", protocol.ValidName), Agent: e.name("agent", protocol.ValidName),
		Caller: e.name("callerid", protocol.ValidCaller), Filter: e.Get("filter"),
		Time: time.Unix(e.seconds("msgtime", math.MaxUint32), 0), TTL: time.Duration(e.seconds("ttl", math.MaxInt32)) * time.Second,
	}
	if r.Body, err = s.open(e, r.Caller); err != nil || !s.signsTimes {
		return r, err
	}
	signed, _ := r.Body.(plain.Hash)
	if signed.Get("ssl_msgtime") != e.Get("msgtime") || signed.Get("ssl_ttl") != e.Get("ttl") {
		return r, errors.New("the request's time and ttl are not those that were signed")
	}
	r.Body = signed.Get("ssl_msg")
	return r, nil
}

// OpenReply decodes and verifies a reply. After an error, its names are unverified, as
// with OpenRequest.
func (s *Security) OpenReply(data []byte) (r Reply, err error) {
	e := s.decode(data)
	r = Reply{
		ID: e.name("requestid", protocol.ValidName), Sender: e.name("senderid", protocol.ValidName),
		Agent: e.name("senderagent", protocol.ValidName),
	}
	r.Body, err = s.open(e, "")
	return r, err
}

// open decodes a body only once its signature has been verified.
func (s *Security) open(e *envelope, caller string) (plain.Value, error) {
	if e.err != nil {
		return nil, e.err
	}
	body, _ := plain.Text(e.Get("body"))
	hash, _ := plain.Text(e.Get("hash"))
	if err := s.verify(caller, []byte(body), hash); err != nil {
		return nil, err
	}
	return s.codec.Decode([]byte(body))
}

// An envelope keeps the first error in reading its fields.
type envelope struct {
	plain.Hash
	err error
}

func (s *Security) decode(data []byte) *envelope {
	v, err := s.codec.Decode(data)
	fields, _ := v.(plain.Hash)
	return &envelope{fields, err}
}

func (e *envelope) require(key string, ok bool) bool {
	if !ok && e.err == nil {
		e.err = fmt.Errorf("the message has no valid %s", key)
	}
	return ok
}

func (e *envelope) name(key string, valid func(string) bool) string {
	if text, _ := plain.Text(e.Get(key)); e.require(key, valid(text)) {
		return text
	}
	return ""
}

func (e *envelope) seconds(key string, most int64) int64 {
	if n, ok := plain.Integer(e.Get(key)); e.require(key, ok && 0 <= n && n <= most) {
		return n
	}
	return 0
}
