package roster

import (
	"encoding/json"
	"errors"
	"testing"

	"example.org/muster/internal/protocol"
)

// What a node may register must be fit to store and to send on.
func FuzzHello(f *testing.F) {
	f.Add([]byte(`{"collectives":["a"],"facts":{"n":1.10,"l":[null,{"a":"\ud800"}]},"inactive":{"x":"y"}}`), []byte(`{"actions":[{"action":"a"},{"action":"b"}]}`))
	f.Add([]byte(`null`), []byte(`null`))
	f.Add([]byte(`{"agents":{"a":"00"}}`), []byte(`{"ACTIONS":[],"actions":null}`))
	f.Fuzz(func(t *testing.T, registration, schema []byte) {
		rec, _, err := parseHello(&protocol.Hello{Digest: protocol.Sum(registration), Registration: registration, Schemas: []json.RawMessage{schema}})
		if err != nil {
			if !errors.Is(err, ErrMalformed) {
				t.Fatalf("%v is not blamed on the node", err)
			}
			return
		}
		var back record
		if err := json.Unmarshal(rec.encode(), &back); err != nil || back.Registration.Facts != rec.Registration.Facts {
			t.Fatalf("%s does not survive storing: %v", registration, err)
		}
		if cut := oneAction(schema, "a"); !json.Valid(cut) {
			t.Fatalf("%s became %s", schema, cut)
		}
	})
}
