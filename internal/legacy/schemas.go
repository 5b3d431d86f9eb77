package legacy

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"example.org/muster/agents"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/legacy/ruby"
	"example.org/muster/internal/wire/protocol"
	"example.org/muster/internal/wire/rpcutilschema"
)

// A schemaCache holds the schemas that were read from the client's libdir. MCollective's
// nodes do not send their schemas, so its client reads them there too.
type schemaCache struct {
	mu    sync.Mutex
	known map[string]*agents.Schema // Nil for an agent that has none.
}

// describe returns the description of an agent, or all if its name is empty.
func (c *Caller) describe(ctx context.Context, agent string) (described []json.RawMessage, err error) {
	names := []string{agent}
	if agent == "" {
		names = []string{rpcutilschema.Name}
		for _, file := range descriptions(config.LibDir.Get(c.cfg), "*") {
			names = append(names, strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)))
		}
		slices.Sort(names)
	}
	for _, name := range slices.Compact(names) {
		if schema := c.schema(ctx, name); schema != nil {
			encoded, err := json.Marshal(schema)
			if err != nil {
				return nil, err
			}
			described = append(described, encoded)
		}
	}
	return described, nil
}

// descriptions returns the files that describe the matching agents, the best first.
func descriptions(libdirs []string, pattern string) (files []string) {
	for _, libdir := range slices.Backward(libdirs) {
		for _, below := range []string{"mcollective/agent", "agent"} {
			for _, extension := range []string{".json", ".ddl"} {
				found, _ := filepath.Glob(filepath.Join(libdir, below, pattern+extension)) // A malformed path holds nothing.
				files = append(files, found...)
			}
		}
	}
	return files
}

func (c *Caller) schema(ctx context.Context, agent string) *agents.Schema {
	c.schemas.mu.Lock()
	defer c.schemas.mu.Unlock()
	schema, cached := c.schemas.known[agent]
	if cached {
		return schema
	}
	if found, err := c.readSchema(ctx, agent); err != nil {
		c.warn(fmt.Sprintf("the inputs of %s are sent unchecked, as typed: %v", agent, err))
	} else {
		schema = &found
	}
	if c.schemas.known == nil {
		c.schemas.known = map[string]*agents.Schema{}
	}
	c.schemas.known[agent] = schema
	return schema
}

func (c *Caller) readSchema(ctx context.Context, agent string) (schema agents.Schema, err error) {
	if agent == rpcutilschema.Name {
		return rpcutilschema.Schema(), nil
	}
	files := descriptions(config.LibDir.Get(c.cfg), agent)
	if len(files) == 0 {
		return schema, fmt.Errorf("no libdir has mcollective/agent/%[1]s.ddl or %[1]s.json", agent)
	}
	if filepath.Ext(files[0]) == ".ddl" {
		return ruby.Describe(ctx, c.cfg, agent, files[0])
	}
	text, err := textfile.Read(files[0])
	if err != nil {
		return schema, err
	}
	if err := json.Unmarshal(text, &schema); err != nil {
		return schema, fmt.Errorf("%s: %w", files[0], err)
	}
	ruby.Adopt(agent, &schema)
	return schema, nil
}

// convertInputs converts text inputs to their declared types, because a Ruby node does
// not.
func (c *Caller) convertInputs(ctx context.Context, agent, name string, given agents.Inputs) (agents.Inputs, error) {
	if agent == protocol.PingAgent {
		return nil, nil
	}
	action := agents.Action{Name: name, OpenInputs: true}
	if schema := c.schema(ctx, agent); schema != nil {
		var err error
		if action, err = schema.Action(name); err != nil {
			return nil, err
		}
	}
	if err := ruby.CheckNoop(action, given); err != nil {
		return nil, err
	}
	inputs, err := action.Check(given)
	for name, value := range inputs {
		if action.Input[name].Type == agents.Float && !bytes.ContainsAny(value, ".eE") {
			inputs[name] = slices.Concat(value, []byte(".0"))
		}
	}
	return inputs, err
}
