package puppettype

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Accepts reports whether a JSON value has the type as it stands.
func (t *Type) Accepts(encoded json.RawMessage) bool {
	value, err := decode(encoded)
	return err == nil && t.accepts(value)
}

// Convert returns a JSON value that has the type. A string is text that a user typed: it stays text
// if the type accepts it so, and is otherwise read as a number, a boolean or JSON. Converting the
// result again does not change it. The error continues a sentence about the value, and never quotes it.
func (t *Type) Convert(given json.RawMessage) (json.RawMessage, error) {
	readings := []json.RawMessage{given}
	var text *string
	if json.Unmarshal(given, &text) == nil && text != nil {
		readings = append(readings, otherReadings(strings.TrimSpace(*text))...)
	}
	for _, reading := range readings {
		value, err := decode(reading)
		if errors.Is(err, errRepeatedKey) {
			return nil, err
		}
		if err != nil || !t.accepts(value) {
			continue
		}
		var compact bytes.Buffer
		err = json.Compact(&compact, reading)
		if value != nil && t.bare().name == "float" && !bytes.ContainsAny(reading, ".eE") {
			compact.WriteString(".0")
		}
		return compact.Bytes(), err
	}
	const longest = 200
	shown := fmt.Sprintf("%.*s", longest, t.text)
	if shown != t.text {
		shown += "..."
	}
	if kind := t.Kind(); kind == Array || kind == Hash {
		shown += ", written as JSON"
	}
	return nil, errors.New("must be of the type " + shown)
}

// otherReadings returns what typed text can mean, apart from text.
func otherReadings(text string) (readings []json.RawMessage) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		readings = append(readings, strconv.AppendInt(nil, n, 10))
	} else if !strings.HasPrefix(text, `"`) {
		readings = append(readings, json.RawMessage(text))
	}
	switch strings.ToLower(text) {
	case "true", "t", "yes", "y", "1":
		readings = append(readings, json.RawMessage("true"))
	case "false", "f", "no", "n", "0":
		readings = append(readings, json.RawMessage("false"))
	}
	return readings
}

// A repeated key is refused, because a program might read the value that was not checked.
var errRepeatedKey = errors.New("must not have a key twice")

func decode(encoded json.RawMessage) (any, error) {
	if !json.Valid(encoded) {
		return nil, errors.New("is not JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	return decodeNext(decoder)
}

func decodeNext(decoder *json.Decoder) (any, error) {
	opening, err := decoder.Token()
	if _, isContainer := opening.(json.Delim); err != nil || !isContainer {
		return opening, err
	}
	items := []any{}
	for decoder.More() {
		item, err := decodeNext(decoder)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	if _, err := decoder.Token(); err != nil || opening == json.Delim('[') {
		return items, err
	}
	hash := make(map[string]any, len(items)/2)
	for i := 0; i < len(items); i += 2 {
		hash[items[i].(string)] = items[i+1]
	}
	if 2*len(hash) != len(items) {
		return nil, errRepeatedKey
	}
	return hash, nil
}
