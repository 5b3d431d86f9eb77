package roster

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.org/muster/agents"
	"example.org/muster/facts"
	"example.org/muster/filter"
	"example.org/muster/internal/wire/protocol"
)

// Bounds on what a node may declare, besides protocol.MaxHello.
const (
	maxCollectives = 256
	maxAgents      = 512
	maxFunctions   = 2048
	maxClasses     = 100_000
	maxVersion     = 128
	maxReason      = 512
	maxSchema      = 1 << 20
	maxSchemas     = 6 << 20 // All of one node's together.
)

// ErrMalformed marks a registration that is invalid or exceeds a limit.
var ErrMalformed = errors.New("malformed registration")

// A record is a registration as it is stored, and passed between brokers.
type record struct {
	Digest       protocol.Digest       `json:"digest"`
	Registration protocol.Registration `json:"registration"`
}

// encode puts the facts on a second line, so that decoding parses them once instead
// of three times. It does not escape HTML characters, because that could push the
// facts over the size limit for decoding.
func (rec *record) encode() []byte {
	head := *rec
	head.Registration.Facts = facts.Set{}
	var text bytes.Buffer
	out := json.NewEncoder(&text)
	out.SetEscapeHTML(false)
	_ = out.Encode(head) // It was decoded from JSON.
	rest, _ := rec.Registration.Facts.MarshalJSON()
	return append(text.Bytes(), rest...)
}

func (rec *record) decode(data []byte) error {
	head, rest, _ := bytes.Cut(data, []byte("\n"))
	if err := json.Unmarshal(head, rec); err != nil || len(rest) == 0 {
		return err
	}
	return rec.Registration.Facts.UnmarshalJSON(rest)
}

// A registration is immutable once it is assigned to a node.
type registration struct {
	record
	subject filter.Node
	profile protocol.Digest
}

func newRegistration(identity string, rec record) *registration {
	d := &rec.Registration
	subject := filter.Node{
		Identity: identity,
		Facts:    d.Facts,
		Classes:  d.Classes,
		Agents:   slices.Sorted(maps.Keys(d.Agents)),
	}
	return &registration{record: rec, subject: subject, profile: profileKey(*d)}
}

// parseHello checks the registration and the schemas in a node's hello.
func parseHello(h *protocol.Hello) (rec record, schemas map[protocol.Digest][]byte, err error) {
	rec.Digest = protocol.Sum(h.Registration)
	if rec.Digest != h.Digest {
		return rec, nil, fmt.Errorf("%w: it does not match its digest", ErrMalformed)
	}
	d := &rec.Registration
	if err := json.Unmarshal(h.Registration, d); err != nil {
		return rec, nil, fmt.Errorf("%w: %.200s", ErrMalformed, err.Error())
	}
	for _, limit := range []struct {
		what       string
		have, most int
	}{
		{"collectives", len(d.Collectives), maxCollectives},
		{"agents", len(d.Agents) + len(d.Inactive), maxAgents},
		{"schemas", len(h.Schemas), maxAgents},
		{"data functions", len(d.Functions), maxFunctions},
		{"classes", len(d.Classes), maxClasses},
		{"bytes in its version", len(d.Version), maxVersion},
	} {
		if limit.have > limit.most {
			return rec, nil, fmt.Errorf("%w: it has %d %s, and the limit is %d",
				ErrMalformed, limit.have, limit.what, limit.most)
		}
	}
	for _, name := range slices.AppendSeq(slices.Clone(d.Collectives), maps.Keys(d.Agents)) {
		if !protocol.ValidName(name) {
			return rec, nil, fmt.Errorf("%w: %.80q cannot name a collective or an agent", ErrMalformed, name)
		}
	}
	if err := checkFeatures(d.Features); err != nil {
		return rec, nil, err
	}
	for agent, reason := range d.Inactive {
		d.Inactive[agent] = fmt.Sprintf("%.*s", maxReason, reason)
	}
	d.Bundle.Signer = fmt.Sprintf("%.*s", maxReason, d.Bundle.Signer)
	d.Bundle.Behind = fmt.Sprintf("%.*s", protocol.MaxBundleBehind, d.Bundle.Behind)

	schemas = map[protocol.Digest][]byte{}
	total := 0
	for _, text := range h.Schemas {
		total += len(text)
		if len(text) > maxSchema || total > maxSchemas {
			return rec, nil, fmt.Errorf("%w: a schema may have %d bytes, and all together %d",
				ErrMalformed, maxSchema, maxSchemas)
		}
		if err := json.Unmarshal(text, new(agents.Schema)); err != nil {
			return rec, nil, fmt.Errorf("%w: in a schema: %.200s", ErrMalformed, err.Error())
		}
		schemas[protocol.Sum(text)] = text
	}
	return rec, schemas, nil
}

// register sets a node's registration, or clears it if reg is nil.
func (r *Roster) register(n *node, reg *registration, given map[protocol.Digest][]byte) {
	if old := n.reg.Load(); reg != old {
		if reg != nil {
			r.share(reg)
		}
		if old != nil {
			r.unshare(old)
		}
	}
	if reg != nil {
		for _, digest := range reg.Registration.Agents {
			s := r.schemas[digest]
			if s == nil {
				s = &schema{}
				r.schemas[digest] = s
			}
			s.users++
			if s.text == nil {
				s.text = given[digest]
			}
		}
	}
	if old := n.reg.Swap(reg); old != nil {
		for _, digest := range old.Registration.Agents {
			s := r.schemas[digest]
			s.users--
			if s.users == 0 {
				delete(r.schemas, digest)
			}
		}
	}
}
