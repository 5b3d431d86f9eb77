package puppettype

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// build makes a type from its name and its arguments.
func build(name, text string, args []argument) (*Type, error) {
	t := &Type{
		name: strings.ToLower(name), text: text, cost: 1,
		whole: span[int64]{math.MinInt64, math.MaxInt64}, real: span[float64]{math.Inf(-1), math.Inf(1)},
	}
	var err error
	switch t.name {
	case "any", "data", "richdata", "scalar", "scalardata", "undef":
		err = noMore(args)
	case "binary", "callable", "default", "regexp", "semver", "semverrange", "timespan", "timestamp", "type", "uri":
		// No JSON value has one of these types, but a Variant can name one beside others.
	case "boolean":
		t.words, args = takeValues(args, booleanArgument)
		err = noMore(args)
	case "integer", "string", "collection":
		err = t.readRange(args)
	case "float", "numeric":
		err = t.real.read(args, float)
	case "enum":
		err = t.readEnum(args)
	case "pattern":
		err = t.readPatterns(args)
	case "optional", "notundef", "sensitive":
		err = t.readWrapped(args)
	case "variant":
		err = noMore(t.takeTypes(args, len(args)))
	case "array":
		err = t.readRange(t.takeTypes(args, 1))
	case "hash":
		err = t.readRange(t.takeTypes(args, 2))
		if len(t.inner) == 1 {
			err = errors.New("it needs a type for its keys and one for its values")
		}
	case "tuple":
		args = t.takeTypes(args, len(args))
		err = t.readRange(args)
		if size := int64(len(t.inner)); len(args) == 0 && size > 0 {
			t.whole = span[int64]{size, size}
		}
	case "struct":
		err = t.readFields(args)
	default:
		return nil, fmt.Errorf("there is no type %.64s", name)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return t, nil
}

func noMore(args []argument) error {
	if len(args) > 0 {
		return fmt.Errorf("it cannot take %.64s there", args[0].text)
	}
	return nil
}

// takeValues returns the values of the leading arguments of one kind, and the other arguments.
func takeValues(args []argument, kind argumentKind) (values []string, rest []argument) {
	for len(args) > 0 && args[0].kind == kind {
		values, args = append(values, args[0].value), args[1:]
	}
	return values, args
}

// takeTypes makes at most that many leading arguments the inner types, and returns the others.
func (t *Type) takeTypes(args []argument, most int) (rest []argument) {
	for len(args) > 0 && len(t.inner) < most && args[0].kind == typeArgument {
		t.inner = append(t.inner, args[0].asType)
		t.cost += args[0].asType.cost
		args = args[1:]
	}
	return args
}

// readRange reads a least and a most value, or an Integer type that has them.
func (t *Type) readRange(args []argument) error {
	if len(args) == 1 && args[0].kind == typeArgument && args[0].asType.name == "integer" {
		t.whole = args[0].asType.whole
		return nil
	}
	return t.whole.read(args, integer)
}

func (s *span[T]) read(args []argument, parse func(string) (T, error)) error {
	bounds := []*T{&s.least, &s.most}
	for i, arg := range args {
		if i < len(bounds) && arg.kind == defaultArgument {
			continue
		}
		n, err := parse(arg.value)
		if i >= len(bounds) || arg.kind != numberArgument || err != nil {
			return noMore(args[i:])
		}
		*bounds[i] = n
	}
	if s.least > s.most {
		return errors.New("its minimum is above its maximum")
	}
	return nil
}

func (t *Type) readEnum(args []argument) error {
	t.words, args = takeValues(args, textArgument)
	t.cost += int64(len(t.words))
	if len(args) == 1 && args[0].kind == booleanArgument && len(t.words) > 0 {
		t.anyCase, args = args[0].value == "true", nil
	}
	if err := noMore(args); err != nil {
		return fmt.Errorf("%w; put each value in quotes", err)
	}
	return nil
}

func (t *Type) readPatterns(args []argument) error {
	for i, arg := range args {
		if arg.kind != patternArgument && arg.kind != textArgument {
			return noMore(args[i:])
		}
		pattern, cost, err := compileRuby(arg.value)
		if err != nil {
			return err
		}
		t.patterns = append(t.patterns, pattern)
		t.cost += cost
	}
	return nil
}

// readWrapped reads one type. A string stands for the type that has only that value.
func (t *Type) readWrapped(args []argument) error {
	if len(args) == 1 && args[0].kind == textArgument {
		t.inner = []*Type{{name: "enum", words: []string{args[0].value}}}
		return nil
	}
	return noMore(t.takeTypes(args, 1))
}

// readFields reads a Struct's keys. One may be left out if it is Optional[KEY], or if it is plain and
// its type accepts undef.
func (t *Type) readFields(args []argument) error {
	if len(args) == 0 {
		return nil
	}
	if len(args) > 1 || args[0].kind != hashArgument {
		return errors.New("it takes one hash, as in Struct[{name => String}]")
	}
	for pair := range slices.Chunk(args[0].pairs, 2) {
		key, value := pair[0], pair[1].asType
		if value == nil {
			return fmt.Errorf("%.64s is not a type", pair[1].text)
		}
		f := field{key: key.value, value: value, optional: value.Optional()}
		switch {
		case key.kind == typeArgument && len(key.asType.Choices()) == 1:
			f.key, f.optional = key.asType.Choices()[0], key.asType.name == "optional"
		case key.kind != textArgument:
			return fmt.Errorf("%.64s cannot be a key", key.text)
		}
		t.fields = append(t.fields, f)
		t.cost += 1 + value.cost
	}
	return nil
}
