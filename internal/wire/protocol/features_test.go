package protocol

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

func TestAnOrdinaryCallNeedsNoFeature(t *testing.T) {
	call := sampleCall()
	if needs := call.Needs(); len(needs) > 0 {
		t.Errorf("it needs %q, so no node of the first release could be called", needs)
	}
}

func TestOnlyADeclaredFeatureCounts(t *testing.T) {
	const list = `"capabilities":[{"version":"1.0.0"},{"version":"2.0.0","features":["a","b"]}]`
	for name, c := range map[string]struct{ answer, want string }{
		"a node that has them":     {`{"nodes":[{"id":"n","caps":2}],` + list + `}`, ""},
		"a node without features":  {`{"nodes":[{"id":"n","caps":1}],` + list + `}`, `"a", which this node (version 1.0.0)`},
		"a node that lacks one":    {`{"nodes":[{"id":"n","caps":1}],"capabilities":[{"version":"2","features":["a"]}]}`, `"b"`},
		"an unregistered node":     {`{"nodes":[{"id":"n"}],` + list + `}`, "not known"},
		"a broker that says none":  {`{"nodes":[{"id":"n"}]}`, "not known"},
		"a position past the list": {`{"nodes":[{"id":"n","caps":3}],` + list + `}`, "not known"},
		"a negative position":      {`{"nodes":[{"id":"n","caps":-1}],` + list + `}`, "not known"},
	} {
		var s RosterAnswer
		if err := json.Unmarshal([]byte(c.answer), &s); err != nil {
			t.Fatal(err)
		}
		has := s.CapabilitiesOf(s.Nodes[0])
		err := has.Require([]Feature{"a", "b"})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
		if err := has.Require(nil); err != nil {
			t.Errorf("%s: an ordinary call is refused: %v", name, err)
		}
	}
}

func TestUnknownFieldsAreToldFromMalformedJSON(t *testing.T) {
	good := must(Pack(sampleCall(), nil)).Call
	later := bytes.Replace(good, []byte(`{"id"`), []byte(`{"later":1,"id"`), 1)
	for name, c := range map[string]struct {
		call []byte
		want string // It is empty if the call is malformed.
	}{
		"an unknown field":            {later, `the call's field "later"`},
		"an unknown mode":             {bytes.Replace(good, []byte(`"run"`), []byte(`"later"`), 1), `the mode "later"`},
		"it and trailing data":        {append(bytes.Clone(later), ' '), ""},
		"it and a value of bad type":  {bytes.Replace(later, []byte(`"run"`), []byte(`1`), 1), ""},
		"it and a bad reply address":  {bytes.Replace(later, []byte(`"inbox":"`), []byte(`"inbox":"* `), 1), ""},
		"it and JSON that is cut off": {later[:len(later)-1], ""},
	} {
		call, err := DecodeCall(c.call)
		unsupported, ok := errors.AsType[*UnsupportedError](err)
		if err == nil || ok != (c.want != "") || ok && (unsupported.What != c.want || call.ID != sampleCall().ID) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
