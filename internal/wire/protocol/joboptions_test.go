package protocol

import (
	"bytes"
	"testing"
)

func TestJobOptionsOpenOnlyUnderTheirOwnID(t *testing.T) {
	id, encoded := JobOptions{Batch: "2", Canary: 1}.Seal()
	if o := OpenJobOptions(id, encoded); !ValidID(id) || o == nil || o.Batch != "2" || o.Canary != 1 {
		t.Fatalf("the id %q opens %+v", id, o)
	}
	otherID, another := JobOptions{Batch: "2", Canary: 1}.Seal()
	if otherID == id {
		t.Error("two calls with the same options have one id")
	}
	for name, stored := range map[string][]byte{
		"missing":       nil,
		"changed":       bytes.Replace(encoded, []byte(`"2"`), []byte(`"0"`), 1),
		"another job's": another,
	} {
		if o := OpenJobOptions(id, stored); o != nil {
			t.Errorf("%s options open as %+v", name, o)
		}
	}
}
