package plain

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"example.org/muster/internal/base/yamltree"
)

// YAML is the dialect of Ruby's Psych, which writes symbols as :name.
type YAML struct{}

// MaxYAML is the largest document read. The parser builds a whole tree before
// any other limit can apply.
const MaxYAML = 16 << 20

// Decode reads one document. Tags that name Ruby classes are refused.
func (YAML) Decode(data []byte) (Value, error) {
	if len(data) > MaxYAML {
		return nil, fmt.Errorf("%w: YAML of more than %d MiB", ErrLimit, MaxYAML>>20)
	}
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return nil, err
	}
	if len(document.Content) != 1 {
		return nil, errors.New("the YAML document is empty")
	}
	b := newBudget(len(data))
	root, err := yamltree.Resolve(document.Content[0], yamltree.Options{MaxDepth: MaxDepth, MaxAliasBytes: b.bytes})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrLimit, err)
	}
	return fromYAML(root, &b)
}

// fromYAML converts a resolved node. Every value counts against b, as in the other formats.
func fromYAML(n *yaml.Node, b *budget) (Value, error) {
	if err := b.spend(1, 1+len(n.Value)); err != nil {
		return nil, err
	}
	if n.Kind == yaml.ScalarNode {
		return fromScalar(n)
	}
	if n.Tag != "!!seq" && n.Tag != "!!map" {
		return nil, notPlain(n)
	}
	children := make(Array, len(n.Content))
	for i, child := range n.Content {
		var err error
		if children[i], err = fromYAML(child, b); err != nil {
			return nil, err
		}
	}
	if n.Kind == yaml.SequenceNode {
		return children, nil
	}
	return pairUp(children), nil
}

func notPlain(n *yaml.Node) error {
	return fmt.Errorf("line %d: the tag %.40q is not plain data", n.Line, n.Tag)
}

func fromScalar(n *yaml.Node) (Value, error) {
	if n.Style == 0 {
		return fromBareScalar(n.Value), nil
	}
	switch n.Tag {
	case "!!str", "!":
		return String(n.Value), nil
	case "!!int", "!!float", "!!bool", "!!null", "!!timestamp":
		return fromBareScalar(n.Value), nil
	case "!binary", "!!binary":
		raw, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(n.Value), ""))
		return String(raw), err
	case "!ruby/symbol", "!ruby/sym":
		return Symbol(n.Value), nil
	case "!ruby/regexp":
		end := strings.LastIndexByte(n.Value, '/')
		if end < 1 || n.Value[0] != '/' {
			return nil, fmt.Errorf("line %d: a pattern is malformed", n.Line)
		}
		re := Regexp{Source: n.Value[1:end]}
		for _, flag := range regexpFlags() {
			if strings.Contains(n.Value[end:], flag.letter) {
				re.Flags += flag.letter
			}
		}
		return re, nil
	}
	return nil, notPlain(n)
}

// fromBareScalar types a scalar without quotes. Psych quotes every string that it
// would read as something else, so only the forms that it writes have a type.
func fromBareScalar(text string) Value {
	switch text {
	case "", "~", "null":
		return nil
	case "true", "false":
		return Bool(text == "true")
	case ".inf":
		return float(math.Inf(1))
	case "-.inf":
		return float(math.Inf(-1))
	case ".nan":
		return float(math.NaN())
	}
	if name, ok := strings.CutPrefix(text, ":"); ok && name != "" {
		if unquoted, err := strconv.Unquote(name); err == nil && name[0] == '"' {
			name = unquoted
		}
		return Symbol(name)
	}
	if strings.Trim(text, "0123456789+-.e") != "" {
		return String(text)
	}
	if n, err := parseInteger(text, 10); err == nil && n.String() == text {
		return Number(text)
	}
	// Psych writes a string such as 1e5 bare, and a float never without a point.
	if f, err := strconv.ParseFloat(text, 64); err == nil && float(f) == Number(text) {
		return Number(text)
	}
	return String(text)
}

// Encode writes v with every string quoted, so that none changes its type.
func (YAML) Encode(v Value) ([]byte, error) {
	out := bytes.NewBufferString("---\n")
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(toYAML(v)), encoder.Close())
	return out.Bytes(), err
}

func toYAML(v Value) *yaml.Node {
	bare := func(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }
	quoted := func(tag, text string) *yaml.Node {
		return &yaml.Node{
			Kind: yaml.ScalarNode, Tag: tag, Value: strings.ToValidUTF8(text, "\uFFFD"),
			Style: yaml.DoubleQuotedStyle,
		}
	}
	switch v := v.(type) {
	case Bool:
		return bare(strconv.FormatBool(bool(v)))
	case Number:
		return bare(string(v))
	case String:
		if !utf8.ValidString(string(v)) {
			return quoted("!binary", base64.StdEncoding.EncodeToString([]byte(v)))
		}
		return quoted("!!str", string(v))
	case Symbol:
		if v == "" || strings.Trim(string(v), "abcdefghijklmnopqrstuvwxyz0123456789_") != "" {
			return quoted("!ruby/symbol", string(v))
		}
		return bare(":" + string(v))
	case Regexp:
		return quoted("!ruby/regexp", "/"+v.Source+"/"+v.Flags)
	case Time:
		return toYAML(v.text())
	case Array:
		n := &yaml.Node{Kind: yaml.SequenceNode}
		for _, element := range v {
			n.Content = append(n.Content, toYAML(element))
		}
		return n
	case Hash:
		n := &yaml.Node{Kind: yaml.MappingNode}
		for _, p := range v {
			n.Content = append(n.Content, toYAML(p.Key), toYAML(p.Value))
		}
		return n
	}
	return bare("null")
}
