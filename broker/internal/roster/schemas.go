package roster

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/wire/protocol"
)

// unusedSchemaRetention protects a new schema whose node's record is not yet stored.
const unusedSchemaRetention = 5 * time.Minute

// A schema is shared by every node that declares its digest.
type schema struct {
	text   []byte // Nil while it is missing.
	users  int
	stored bool

	parse    sync.Once
	readOnly map[[2]string]bool // By agent and action. It is set by parse.
}

// missingSchemas lists the schemas of a registration that are in neither the roster
// nor given.
func (r *Roster) missingSchemas(
	d *protocol.Registration, given map[protocol.Digest][]byte,
) (digests []protocol.Digest) {
	for _, digest := range d.Agents {
		if s := r.schemas[digest]; (s == nil || s.text == nil) && given[digest] == nil {
			digests = append(digests, digest)
		}
	}
	return digests
}

// schemaSize returns the total size of a registration's schemas. It includes
// schemas that the roster already has; otherwise a node could exceed the limit by
// sending them in separate hellos.
func (r *Roster) schemaSize(d *protocol.Registration, given map[protocol.Digest][]byte) (size int) {
	for _, digest := range d.Agents {
		if s := r.schemas[digest]; s != nil && s.text != nil {
			size += len(s.text)
		} else {
			size += len(given[digest])
		}
	}
	return size
}

// oneAction reduces a schema to the named action. It returns the whole schema if
// there is no such action.
func oneAction(text []byte, name string) []byte {
	var (
		whole   map[string]json.RawMessage
		actions []json.RawMessage
	)
	if json.Unmarshal(text, &whole) != nil || json.Unmarshal(whole["actions"], &actions) != nil {
		return text
	}
	for _, action := range actions {
		var head struct {
			Name string `json:"action"`
		}
		if json.Unmarshal(action, &head) == nil && head.Name == name {
			whole["actions"] = slices.Concat([]byte("["), action, []byte("]"))
			if cut, err := json.Marshal(whole); err == nil {
				return cut
			}
		}
	}
	return text
}

// readMissingSchemas retries the schemas that applyStored could not read.
func (r *Roster) readMissingSchemas(ctx context.Context) {
	r.mu.Lock()
	missing := maps.Clone(r.schemas)
	maps.DeleteFunc(missing, func(_ protocol.Digest, s *schema) bool { return s.text != nil })
	r.mu.Unlock()
	for digest, s := range missing {
		if e, err := r.schemaTexts.GetFixed(ctx, digest.String()); err == nil {
			r.mu.Lock()
			if s.text == nil { // ReadOnlyActions reads a text without the lock.
				s.text = e.Value
			}
			r.mu.Unlock()
		}
	}
}

func (r *Roster) dropUnusedSchemas(ctx context.Context) error {
	keys, err := r.schemaTexts.Keys(ctx, ">")
	if err != nil {
		return err
	}
	for _, key := range keys {
		var digest protocol.Digest
		if err := digest.UnmarshalText([]byte(key)); err != nil {
			return err
		}
		r.mu.Lock()
		used := r.schemas[digest] != nil
		r.mu.Unlock()
		if used {
			continue
		}
		if e, err := r.schemaTexts.Get(ctx, key); err == nil && time.Since(e.Written) > unusedSchemaRetention {
			if err := r.schemaTexts.Delete(ctx, key); err != nil {
				return err
			}
		}
	}
	return nil
}

// ReadOnlyActions returns whether each agent's action is read-only in all the schemas that have it.
func (r *Roster) ReadOnlyActions() map[[2]string]bool {
	r.mu.Lock()
	var known []*schema
	for _, s := range r.schemas {
		if s.text != nil {
			known = append(known, s)
		}
	}
	r.mu.Unlock()
	readOnly := map[[2]string]bool{}
	for _, s := range known {
		s.parse.Do(s.readActions)
		for name, declared := range s.readOnly {
			others, seen := readOnly[name]
			readOnly[name] = declared && (others || !seen)
		}
	}
	return readOnly
}

func (s *schema) readActions() {
	var parsed agents.Schema
	_ = json.Unmarshal(s.text, &parsed) // It was checked when its node registered.
	s.readOnly = map[[2]string]bool{}
	for _, action := range parsed.Actions {
		s.readOnly[[2]string{parsed.Metadata.Name, action.Name}] = action.ReadOnly
	}
}
