package protocol

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.org/muster/agents"
	"example.org/muster/filter"
	"example.org/muster/security"
)

var update = flag.Bool("update", false, "rewrite testdata/vectors.json")

// A seededSigner is the simplest provider: each name's Ed25519 seed is the SHA-256 of
// the name.
type seededSigner string

func keyOf(name string) ed25519.PrivateKey {
	seed := Sum([]byte(name))
	return ed25519.NewKeyFromSeed(seed[:])
}

func (b seededSigner) Name() string { return string(b) }

func (b seededSigner) Sign(_ context.Context, message []byte) (security.Signature, error) {
	return security.Signature{Value: ed25519.Sign(keyOf(string(b)), message)}, nil
}

func (seededSigner) Verify(name string, message []byte, sig security.Signature) error {
	if len(sig.Credential) > 0 || !ed25519.Verify(keyOf(name).Public().(ed25519.PublicKey), message, sig.Value) {
		return errors.New("bad signature")
	}
	return nil
}

const alice = seededSigner("cert=alice")

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func target(n int) Target {
	return Target{fmt.Sprintf("web%d.example.com", n), fmt.Sprintf("%032x", n)}
}

func sampleCall() Call {
	return Call{
		ID:         strings.Repeat("a", 32),
		Mode:       ModeRun,
		Scheme:     "bare",
		Caller:     string(alice),
		Collective: "mcollective",
		Inbox:      "alice",
		Agent:      "service",
		Action:     "restart",
		Filter:     filter.Spec{Facts: []string{"role=web"}},
		Inputs:     agents.Inputs{"service": agents.Text("nginx")},
	}
}

func sampleTree() Tree { return NewTree([]Target{target(1), target(2), target(3)}) }

func sampleDispatch() Dispatch {
	return Dispatch{Targets: sampleTree().Root(), Issued: 1_800_000_000_000, Expires: 1_800_000_060_000}
}

func direct(call Call, d Dispatch, sensitive agents.Inputs) Request {
	req := must(must(Pack(call, sensitive)).Sign(context.Background(), alice, d))
	req.Proof = sampleTree().Proof(0)
	return req
}

// delegated signs with a fixed key, whatever the grant says of the dispatch.
func delegated(call Call, g Grant, sensitive agents.Inputs) Request {
	g.Key, g.Caller = keyOf("command").Public().(ed25519.PublicKey), string(alice)
	del := Delegate{
		Grant:  Grant{Expires: sampleDispatch().Expires},
		signed: must(sign(context.Background(), alice, domainGrant, g)),
		key:    keyOf("command"),
	}
	req := must(del.Sign(must(Pack(call, sensitive)), sampleDispatch()))
	req.Proof = sampleTree().Proof(0)
	return req
}

// open does what node 1 does with an envelope, and names the step that fails.
func open(data []byte) string {
	req, err := DecodeRequest(data)
	if err != nil {
		return "malformed"
	}
	contents, err := req.Parse()
	if err != nil {
		return "malformed"
	}
	if req.Verify(&contents, alice) != nil {
		return "unverified"
	}
	if _, err := req.Inputs(&contents.Call); err != nil {
		return "unverified"
	}
	if !req.Addresses(&contents.Dispatch, target(1)) {
		return "not for me"
	}
	return "ok"
}

func openFrame(data []byte) string {
	f, err := DecodeFrame(data)
	switch {
	case err != nil:
		return "malformed"
	case f.Verify(alice) != nil:
		return "unverified"
	}
	return "ok"
}

func sampleFrame(signer string) []byte {
	f := Frame{
		Answers: Sum(must(Pack(sampleCall(), nil)).Call),
		From:    target(1),
		Kind:    FrameFinal,
		Result:  []byte(`{"outcome":"ok"}`),
		Data:    []byte(`{"status":"running"}`),
	}
	return must(f.Seal(context.Background(), seededSigner(signer)))
}

type vector struct {
	Name     string `json:"name"`
	Kind     string `json:"kind"`
	Expect   string `json:"expect"`
	Envelope string `json:"envelope"`
}

func makeVectors() (vectors []vector) {
	request := func(name, expect string, r Request) {
		vectors = append(vectors, vector{name, "request", expect, hex.EncodeToString(r.Encode())})
	}
	until := sampleDispatch().Expires
	good := direct(sampleCall(), sampleDispatch(), nil)
	request("signed by the caller", "ok", good)
	request("granted for this call", "ok",
		delegated(sampleCall(), Grant{Calls: []Digest{Sum(good.Call)}, Expires: until}, nil))
	request("granted for this action", "ok",
		delegated(sampleCall(), Grant{Actions: []string{"service restart"}, Expires: until}, nil))
	request("granted for another action", "unverified",
		delegated(sampleCall(), Grant{Actions: []string{"service status"}, Expires: until}, nil))
	request("outlasts its grant", "unverified",
		delegated(sampleCall(), Grant{Actions: []string{"service restart"}, Expires: until - 1}, nil))

	changed := good
	changed.Call = bytes.Replace(good.Call, []byte("nginx"), []byte("mysql"), 1)
	request("input changed", "unverified", changed)
	changed = good
	changed.Proof = sampleTree().Proof(1)
	request("another target's proof", "not for me", changed)
	changed.Call = bytes.Replace(good.Call, []byte(`{"id"`), []byte(`{"later":1,"id"`), 1)
	request("a field from a later release", "malformed",
		must(changed.Sign(context.Background(), alice, sampleDispatch())))

	d := sampleDispatch()
	d.Targets, d.Queued = NewTree([]Target{{Identity: target(1).Identity}}).Root(), true
	changed = direct(sampleCall(), d, nil)
	changed.Proof = nil
	request("queued for the identity", "ok", changed)
	d = sampleDispatch()
	d.Broadcast = true
	request("an action by broadcast", "unverified", direct(sampleCall(), d, nil))

	return append(vectors,
		vector{"a final frame", "frame", "ok", hex.EncodeToString(sampleFrame(target(1).Identity))},
		vector{"signed by another node", "frame", "unverified", hex.EncodeToString(sampleFrame(target(2).Identity))})
}

// The stored vectors pin the wire: what this release writes, later ones must read.
func TestVectors(t *testing.T) {
	const path = "testdata/vectors.json"
	if *update {
		if err := os.WriteFile(path, append(must(json.MarshalIndent(makeVectors(), "", "  ")), '\n'), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	var stored []vector
	if err := json.Unmarshal(must(os.ReadFile(path)), &stored); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(stored, makeVectors()); diff != "" {
		t.Errorf("the encoding has changed:\n%s", diff)
	}
	for _, v := range stored {
		read := map[string]func([]byte) string{"request": open, "frame": openFrame}[v.Kind]
		if got := read(must(hex.DecodeString(v.Envelope))); got != v.Expect {
			t.Errorf("%s: %s, want %s", v.Name, got, v.Expect)
		}
	}
}

func TestNoByteCanBeChanged(t *testing.T) {
	sensitive := agents.Inputs{"password": agents.Text("hunter2")}
	for name, c := range map[string]struct {
		data []byte
		read func([]byte) string
	}{
		"direct":    {direct(sampleCall(), sampleDispatch(), sensitive).Encode(), open},
		"delegated": {delegated(sampleCall(), Grant{Actions: []string{"service restart"}, Expires: sampleDispatch().Expires}, sensitive).Encode(), open},
		"frame":     {sampleFrame(target(1).Identity), openFrame},
	} {
		if got := c.read(c.data); got != "ok" {
			t.Fatalf("%s: unchanged, it is %s", name, got)
		}
		for i := range c.data {
			changed := bytes.Clone(c.data)
			changed[i] ^= 1
			if c.read(changed) == "ok" || c.read(c.data[:i]) == "ok" {
				t.Errorf("%s: accepted when changed or cut at byte %d", name, i)
			}
		}
	}
}

func TestSensitiveInputsStayOutOfTheCall(t *testing.T) {
	req := direct(sampleCall(), sampleDispatch(), agents.Inputs{"password": agents.Text("hunter2")})
	contents := must(req.Parse())
	if got := string(must(req.Inputs(&contents.Call))["password"]); got != `"hunter2"` {
		t.Errorf("the node reads %s", got)
	}
	req.Private = nil
	if bytes.Contains(req.Encode(), []byte("hunter2")) || req.Verify(&contents, alice) != nil {
		t.Error("without its private part, the request must hold no value and still verify")
	}
	if open(req.Encode()) == "ok" {
		t.Error("a node accepted the request without its private part")
	}
}

func TestProofs(t *testing.T) {
	for _, n := range []int{1, 2, 3, 7, 8, 9, 1000} {
		targets := make([]Target, n)
		for i := range targets {
			targets[i] = target(i)
		}
		tree := NewTree(targets)
		for i, node := range targets {
			proof := tree.Proof(i)
			if len(proof) > 10*len(Digest{}) {
				t.Fatalf("%d targets: a proof of %d bytes", n, len(proof))
			}
			clone := Target{node.Identity, strings.Repeat("f", 32)}
			if !verifyProof(tree.Root(), node, proof) || verifyProof(tree.Root(), clone, proof) ||
				verifyProof(tree.Root(), target(n), proof) {
				t.Fatalf("%d targets: proof %d is not for its instance alone", n, i)
			}
		}
	}
	if verifyProof(NewTree(nil).Root(), Target{}, nil) {
		t.Error("the empty tree has a member")
	}
}

func TestNames(t *testing.T) {
	for name, want := range map[string]bool{
		"web01.example.com": true, "A_b-9": true, "": false, ".": false, "..": false, "a b": false, "a*": false, "a>": false,
		"a/b": false, "a~b": false, "a\n": false, "ü": false, strings.Repeat("a", 256): false,
	} {
		if ValidName(name) != want {
			t.Errorf("ValidName(%q) = %v", name, !want)
		}
	}
	claim := Claim{Peer{KindNode, "web1.example.com"}, NewID(), []string{"eu", "us.east"}}
	if diff := cmp.Diff(claim, must(ParseClaim(claim.String()))); diff != "" {
		t.Error(diff)
	}
	for _, bad := range []string{"", "muster/1 node web1", "muster/1 caller a b", "muster/1 admin a", "muster/1 caller >", "muster/2 caller a"} {
		if _, err := ParseClaim(bad); err == nil {
			t.Errorf("ParseClaim(%q) passed", bad)
		}
	}
}

// Whatever decodes has one encoding, and nothing that the fuzzer makes verifies.
func FuzzEnvelope(f *testing.F) {
	genuine := map[string]bool{}
	for _, v := range makeVectors() {
		data := must(hex.DecodeString(v.Envelope))
		genuine[string(data)] = true
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if req, err := DecodeRequest(data); err == nil && !bytes.Equal(req.Encode(), data) {
			t.Fatal("a request has a second encoding")
		}
		if frame, err := DecodeFrame(data); err == nil {
			if result, err := frame.DecodeResult(); err == nil && (result.Outcome == OK) != (result.Status == agents.OK) {
				t.Fatalf("outcome %s with status %d", result.Outcome, result.Status)
			}
		}
		if (open(data) == "ok" || openFrame(data) == "ok") && !genuine[string(data)] {
			t.Fatal("a forgery was accepted")
		}
	})
}
