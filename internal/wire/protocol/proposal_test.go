package protocol

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"example.org/muster/agents"
)

const bob = seededSigner("cert=bob")

func sampleHead() ProposalHead {
	return ProposalHead{Collective: "mcollective", Reason: "disk full", Created: 1000, Expires: 2000}
}

func sampleProposed(nodes ...string) ProposedCall {
	return ProposedCall{
		Agent: "shell", Action: "run", Inputs: agents.Inputs{"command": agents.Text("du <a >b")}, Nodes: nodes,
		Secrets: map[string]string{"stdin": "sdb://vault/a"}, Attachment: &Attachment{Digest: Sum(nil), Size: 5},
	}
}

func propose(calls ...ProposedCall) *Proposal {
	return must(SignProposal(context.Background(), alice, sampleHead(), ProposalBody{Calls: calls}))
}

func decide(by seededSigner, p *Proposal, verdict Verdict) *SignedDecision {
	return must(SignDecision(context.Background(), by, Decision{Proposal: p.Digest, Verdict: verdict, At: 1500}))
}

// callFor returns the call that runs a proposed one.
func callFor(a *ApprovedCall) Call {
	call := sampleCall()
	call.Agent, call.Action, call.Inputs, call.Secrets = a.Agent, a.Action, a.Inputs, a.Secrets
	call.Attachment, call.Reason, call.Proposal = a.Attachment, a.Reason, &a.Ref
	return call
}

// received returns a call as a node decodes it.
func received(call Call, sensitive agents.Inputs, salt string) *Call {
	return new(must(DecodeCall(must(PackSalted(call, sensitive, salt)).Call)))
}

func TestEachProposedCallRunsOnItsOwnNodesOnly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[a-f]{1,2}`)
		calls := make([]ProposedCall, rapid.IntRange(1, 5).Draw(t, "calls"))
		for i := range calls {
			calls[i] = sampleProposed(rapid.SliceOfN(name, 1, 9).Draw(t, "nodes")...)
			text := rapid.String().Draw(t, "text")
			calls[i].Inputs = agents.Inputs{text: json.RawMessage(fmt.Sprintf("[ %s ,\n%d ]", agents.Text(text), i))}
		}
		p := must(DecodeProposal(propose(calls...).Encode()))
		for i, proposed := range calls {
			approved := must(p.Approved(i, nil))
			call := callFor(approved)
			call.Inputs = proposed.Inputs // The proposer's own spacing must do as well.
			if _, err := received(call, nil, "").Proposed(); err != nil {
				t.Fatal(err)
			}
			node := name.Draw(t, "node")
			proofs := NewProposalProofs(approved.Nodes)
			named := approved.Ref.Names(node, proofs.For(node))
			if named != slices.Contains(proposed.Nodes, node) {
				t.Fatalf("%s among %v: %v", node, proposed.Nodes, named)
			}
			if first := approved.Nodes[0]; node != first && approved.Ref.Names(node, proofs.For(first)) {
				t.Fatalf("%s passed with the proof of %s", node, first)
			}
			call.Proposal.Index++
			if _, err := received(call, nil, "").Proposed(); err == nil {
				t.Fatal("a call passed under another index, so it could be spent twice")
			}
		}
	})
}

// A field that is added to Call must either be bound by the proposal, or be listed as the runner's choice.
func TestAProposalBindsEveryFieldThatDecidesWhatRuns(t *testing.T) {
	runnersChoice := []string{
		"ID", "Mode", "Scheme", "Sender", "Inbox", "Filter", "Stream", "Binary", "Detached", "Locks", "Describe",
		"GroupBy",
	}
	approved := must(propose(sampleProposed("a")).Approved(0, nil))
	other := Call{
		Caller: string(bob), Collective: "other", Agent: "a", Action: "b", Reason: "another",
		Inputs: agents.Inputs{"command": agents.Text("reboot")}, Private: Sum(nil), PrivateNames: []string{"env"},
		Secrets: map[string]string{"stdin": "sdb://vault/b"}, Attachment: &Attachment{Digest: Sum(nil), Size: 6},
		Proposal: &must(propose(sampleProposed("a", "b")).Approved(0, nil)).Ref, Kill: &Kill{},
	}
	other.Proposal.Head = approved.Ref.Head
	for field := range reflect.TypeFor[Call]().Fields() {
		if slices.Contains(runnersChoice, field.Name) {
			continue
		}
		value := reflect.ValueOf(other).FieldByIndex(field.Index)
		if value.IsZero() {
			t.Fatalf("the test has no other value for Call.%s", field.Name)
		}
		call := callFor(approved)
		reflect.ValueOf(&call).Elem().FieldByIndex(field.Index).Set(value)
		if _, err := call.Proposed(); err == nil && call.validate() == nil {
			t.Errorf("a call with another %s passed as the proposed one", field.Name)
		}
	}
}

func TestSensitiveInputsAreBoundAndNotStored(t *testing.T) {
	proposed, password := sampleProposed("a"), agents.Inputs{"password": agents.Text("hunter2")}
	salt := must(proposed.SetPrivate(password))
	p := propose(proposed)
	if bytes.Contains(p.Encode(), []byte("hunter2")) || bytes.Contains(p.Encode(), []byte(salt)) {
		t.Error("the proposal holds the input or its salt")
	}
	call := callFor(must(p.Approved(0, nil)))
	if _, err := received(call, password, salt).Proposed(); err != nil {
		t.Error(err)
	}
	if _, err := received(call, agents.Inputs{"password": agents.Text("other")}, salt).Proposed(); err == nil {
		t.Error("another value passed")
	}

	// The private part must not replace an input that the approvers saw.
	req := must(Pack(sampleCall(), agents.Inputs{"password": agents.Text(""), "service": agents.Text("sshd")}))
	signed := must(DecodeCall(req.Call))
	signed.PrivateNames = []string{"password"}
	if _, err := req.Inputs(&signed); err == nil {
		t.Error("a private input passed that the call does not name")
	}
}

func TestARequestForALargeProposalIsSmall(t *testing.T) {
	nodes := make([]string, 30_000)
	for i := range nodes {
		nodes[i] = target(i).Identity
	}
	p := propose(sampleProposed(nodes...))
	approved := must(p.Approved(0, []*SignedDecision{decide(bob, p, Approve)}))
	req := must(Pack(callFor(approved), nil))
	req.ProposalProof = NewProposalProofs(approved.Nodes).For(nodes[7])
	data := req.Encode()
	if len(data) > 3000 {
		t.Errorf("the request has %d bytes", len(data))
	}
	if !approved.Ref.Names(nodes[7], must(DecodeRequest(data)).ProposalProof) {
		t.Error("the proof did not survive the envelope")
	}
	req.ProposalProof = nil
	if _, err := DecodeRequest(appendFields(req.Encode(), nil)); err == nil {
		t.Error("an empty proof gave the request a second encoding")
	}
}

// resigned returns a proposal's envelope after its proposer has changed the head or the body.
func resigned(p *Proposal, change func(head *ProposalHead, body *[]byte)) []byte {
	head, body := p.ProposalHead, p.body
	change(&head, &body)
	return (&SignedProposal{signed: must(sign(context.Background(), alice, domainProposal, head))}).encode(body)
}

func TestBadProposalsAreRefused(t *testing.T) {
	p, wider := propose(sampleProposed("a")), propose(sampleProposed("a", "b"))
	withBody := func(old, text string) func(*ProposalHead, *[]byte) {
		return func(h *ProposalHead, body *[]byte) {
			*body = bytes.Replace(*body, []byte(old), []byte(text), 1)
			h.Body = Sum(*body)
		}
	}
	for want, change := range map[string]func(*ProposalHead, *[]byte){
		"not the ones that were signed": func(_ *ProposalHead, body *[]byte) { *body = wider.body },
		"other calls or nodes":          func(h *ProposalHead, _ *[]byte) { h.Calls = wider.Calls },
		"version 2":                     func(h *ProposalHead, _ *[]byte) { h.Version = 2 },
		"needs a reason":                func(h *ProposalHead, _ *[]byte) { h.Reason = " " },
		"the limit is":                  func(h *ProposalHead, _ *[]byte) { h.Reason = strings.Repeat("x", MaxReason+1) },
		"expire after":                  func(h *ProposalHead, _ *[]byte) { h.Expires = h.Created },
		"at most 30 days": func(h *ProposalHead, _ *[]byte) {
			h.Expires = At(h.Created.Time().Add(MaxProposalLife + time.Millisecond))
		},
		"no valid proposer":        func(h *ProposalHead, _ *[]byte) { h.Proposer = "alice" },
		`field "user" is unknown`:  withBody(`"agent"`, `"user":"root","agent"`),
		"names no node":            withBody(`["a"]`, `[]`),
		"repeated or out of order": withBody(`["a"]`, `["a","a"]`),
		"not a node's name":        withBody(`["a"]`, `["a\u0000"]`),
		"both shown and sensitive": withBody(`"agent"`,
			fmt.Sprintf(`"private":"%s","private_names":["command"],"agent"`, Sum(nil))),
	} {
		if _, err := DecodeProposal(resigned(p, change)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if p.ID() == propose(sampleProposed("a")).ID() || !ValidID(p.ID()) {
		t.Error("each proposal needs a valid id of its own")
	}
}

func TestADecisionHoldsForOneProposalAndSigner(t *testing.T) {
	p, other := propose(sampleProposed("a")), propose(sampleProposed("a"))
	forged := decide(alice, p, Reject)
	forged.signed.Payload = decide(bob, p, Approve).signed.Payload
	asDispatch := decide(bob, p, Approve)
	asDispatch.signed = must(sign(t.Context(), bob, domainDispatch, asDispatch.Decision))
	for name, test := range map[string]struct {
		decision *SignedDecision
		holds    bool
	}{
		"an approval":                     {decide(bob, p, Approve), true},
		"a rejection":                     {decide(bob, p, Reject), true},
		"a withdrawal":                    {decide(alice, p, Withdraw), true},
		"the proposer's approval":         {decide(alice, p, Approve), false},
		"another's withdrawal":            {decide(bob, p, Withdraw), false},
		"an approval of another proposal": {decide(bob, other, Approve), false},
		"another's signature":             {forged, false},
		"a signature for another purpose": {asDispatch, false},
	} {
		_, err := must(DecodeDecision(test.decision.Encode())).Verify(&p.SignedProposal, alice)
		if (err == nil) != test.holds {
			t.Errorf("%s: %v", name, err)
		}
	}

	decisions := []*SignedDecision{decide("cert=carol", p, Reject), decide(bob, p, Approve), decide(bob, p, Approve)}
	call := received(callFor(must(p.Approved(0, decisions))), nil, "")
	if !slices.Equal(call.Approvers(), []string{string(bob)}) || call.ProposalID() != p.ID() {
		t.Errorf("the call names %v and proposal %s", call.Approvers(), call.ProposalID())
	}
}

// fixedProposal returns a proposal that is the same in every process, as a fuzzer's workers need.
func fixedProposal() *Proposal {
	p := propose(sampleProposed("a", "b", "c"), sampleProposed("d"))
	return must(DecodeProposal(resigned(p, func(h *ProposalHead, _ *[]byte) { h.Nonce = strings.Repeat("0", idLength) })))
}

func FuzzProposal(f *testing.F) {
	genuine := fixedProposal()
	f.Add(genuine.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := DecodeProposal(data)
		if err != nil {
			return
		}
		if !bytes.Equal(p.Encode(), data) {
			t.Fatal("a proposal has a second encoding")
		}
		if _, err := p.Verify(alice); err == nil && !bytes.Equal(data, genuine.Encode()) {
			t.Fatal("a forgery was accepted")
		}
	})
}

// The body is fuzzed apart, because a changed one never gets past its digest.
func FuzzProposalBody(f *testing.F) {
	f.Add(fixedProposal().body)
	f.Fuzz(func(t *testing.T, data []byte) {
		body, err := decodeProposalBody(data)
		if err != nil {
			return
		}
		p, err := SignProposal(t.Context(), alice, sampleHead(), body)
		if err != nil {
			t.Fatal(err)
		}
		for i := range p.Body.Calls {
			approved := must(p.Approved(i, nil))
			call := callFor(approved)
			call.Private, call.PrivateNames = approved.Private, approved.PrivateNames
			if _, err := received(call, nil, "").Proposed(); err != nil {
				t.Fatalf("a proposed call cannot be run: %v", err)
			}
		}
	})
}

func FuzzDecision(f *testing.F) {
	p := fixedProposal()
	genuine := decide(bob, p, Approve).Encode()
	f.Add(genuine)
	f.Fuzz(func(t *testing.T, data []byte) {
		d, err := DecodeDecision(data)
		if err != nil {
			return
		}
		if !bytes.Equal(d.Encode(), data) {
			t.Fatal("a decision has a second encoding")
		}
		if _, err := d.Verify(&p.SignedProposal, alice); err == nil && !bytes.Equal(data, genuine) {
			t.Fatal("a forgery was accepted")
		}
	})
}

func FuzzProposedCall(f *testing.F) {
	p := fixedProposal()
	f.Add(must(Pack(callFor(must(p.Approved(0, []*SignedDecision{decide(bob, p, Approve)}))), nil)).Call)
	f.Fuzz(func(t *testing.T, data []byte) {
		call, err := DecodeCall(data)
		if err != nil || call.Proposal == nil {
			return
		}
		call.Approvers()
		signed, err := call.Proposed()
		if err != nil || signed.Digest != p.Digest {
			return
		}
		want := p.Body.Calls[call.Proposal.Index]
		if call.Action != want.Action || !reflect.DeepEqual(call.Inputs, want.Inputs) ||
			!reflect.DeepEqual(call.Secrets, want.Secrets) {
			t.Fatal("another call passed as the proposed one")
		}
	})
}
