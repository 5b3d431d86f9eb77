package roster

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"example.org/muster/internal/wire/protocol"
)

// What a node may register must be fit to store and to send on.
func FuzzHello(f *testing.F) {
	f.Add([]byte(`{"collectives":["a"],"facts":{"n":1.10,"l":[null,{"a":"\ud800"}]},"inactive":{"x":"y"}}`),
		[]byte(`{"actions":[{"action":"a"},{"action":"b"}]}`))
	f.Add([]byte(`null`), []byte(`null`))
	f.Add([]byte(`{"agents":{"a":"00"}}`), []byte(`{"ACTIONS":[],"actions":null}`))
	f.Fuzz(func(t *testing.T, registration, schema []byte) {
		rec, _, err := parseHello(
			&protocol.Hello{
				Digest:       protocol.Sum(registration),
				Registration: registration,
				Schemas:      []json.RawMessage{schema},
			},
		)
		if err != nil {
			if !errors.Is(err, ErrMalformed) {
				t.Fatalf("%v is not blamed on the node", err)
			}
			return
		}
		var back record
		if err := back.decode(rec.encode()); err != nil || back.Registration.Facts != rec.Registration.Facts {
			t.Fatalf("%s does not survive storing: %v", registration, err)
		}
		if cut := oneAction(schema, "a"); !json.Valid(cut) {
			t.Fatalf("%s became %s", schema, cut)
		}
	})
}

func TestStoredRecords(t *testing.T) {
	head := `{"digest":"` + strings.Repeat("0",
		64) + `","registration":{"version":"1.0","collectives":["main"],"agents":{},"facts":`
	for _, stored := range []string{head + "{}}}\n" + `{"role":"web"}`, head + `{"role":"web"}}}` + "\n"} {
		var rec record
		err := rec.decode([]byte(stored))
		if role, _ := rec.Registration.Facts.Lookup("role"); err != nil || role.String() != "web" ||
			rec.Registration.Version != "1.0" {
			t.Errorf("%s reads as %+v, %v", stored, rec, err)
		}
	}
}
