package node

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/config"
	"example.org/muster/internal/trust"
	"example.org/muster/internal/wire/protocol"
)

func withLaterField(object []byte) []byte {
	return bytes.Replace(object, []byte("{"), []byte(`{"later":1,`), 1)
}

// laterRequest returns a signed, queued request whose call has an unknown field.
func (r *testNode) laterRequest() protocol.Request {
	req := r.request(true, agents.Inputs{"text": agents.Text("hunter2")})
	req.Call = withLaterField(req.Call)
	caller, err := trust.Provider(r.config(config.Client, rightKey), trust.Options{})
	r.check(err)
	req, err = req.Sign(r.t.Context(), caller, protocol.Dispatch{
		Targets: protocol.NewTree([]protocol.Target{{Identity: r.self.Identity}}).Root(), Queued: true,
		Issued: protocol.At(time.Now()), Expires: protocol.At(time.Now().Add(time.Hour)),
	})
	r.check(err)
	return req
}

func TestAnUnknownSignedFieldIsRefusedOnce(t *testing.T) {
	t.Parallel()
	r := newTestNode(t, rightKey)
	req := r.laterRequest()
	answered, message := r.deliver(req)
	if !answered || !strings.Contains(message, `the call's field "later"`) {
		t.Errorf("answered %v, with %q", answered, message)
	}
	// The unknown field might say that the inputs are sensitive.
	if log := r.auditLog(); !strings.Contains(log, `"outcome":"failed"`) || strings.Contains(log, "hunter2") {
		t.Errorf("the audit log must hold the failure, without the inputs:\n%s", log)
	}

	// An upgrade is a restart, and a request that was reported as failed must not run then.
	r.Close()
	r.start(rightKey)
	r.deliver(req)
	if r.runs.Load() != 0 || !strings.Contains(r.auditLog(), "replay") {
		t.Errorf("%d runs, and the audit log is:\n%s", r.runs.Load(), r.auditLog())
	}
}

// Otherwise a broker could add a field, and have a request reported as failed that
// it then delivers unchanged.
func TestAnUnsignedFieldDoesNotAnswerForTheRealRequest(t *testing.T) {
	t.Parallel()
	r := newTestNode(t, rightKey)
	req := r.request(false, nil)
	inCall, inDispatch := req, req
	inCall.Call = withLaterField(req.Call)
	inDispatch.Dispatch.Payload = withLaterField(req.Dispatch.Payload)
	for _, tampered := range []protocol.Request{inCall, inDispatch} {
		if _, message := r.deliver(tampered); !strings.Contains(message, "could not be verified") {
			t.Errorf("a tampered copy was answered with %q", message)
		}
	}
	if _, message := r.deliver(req); r.runs.Load() != 1 {
		t.Errorf("the real request did not run: %s", message)
	}
}
