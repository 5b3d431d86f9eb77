package policytest

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"

	"example.org/muster/policies"
)

// parseSigner reads "KIND=NAME", "key=SHA256:...", or both with a space between them. Someone with
// only a name gets a key that is made from it, so that each name is a person of its own.
func parseSigner(text string) (policies.Signer, error) {
	var signer policies.Signer
	malformed := fmt.Errorf("%.128q is not KIND=NAME, such as cert=alice, nor key=SHA256:..., nor both", text)
	for word := range strings.FieldsSeq(text) {
		kind, name, _ := strings.Cut(word, "=")
		switch {
		case kind == "key" && signer.Key == "":
			if err := policies.CheckKey(name); err != nil {
				return signer, err
			}
			signer.Key = name
		case kind != "key" && signer.ID == "" && kind != "" && name != "" && !strings.ContainsAny(name, "=,"):
			signer.ID = word
		default:
			return signer, malformed
		}
	}
	if signer == (policies.Signer{}) {
		return signer, malformed
	}
	digest := sha256.Sum256([]byte(signer.ID))
	signer.Key = cmp.Or(signer.Key, "SHA256:"+base64.RawStdEncoding.EncodeToString(digest[:]))
	signer.ID = cmp.Or(signer.ID, "key="+signer.Key)
	return signer, nil
}

// request returns the query as a request without inputs.
func (q Query) request() (policies.Request, error) {
	request := policies.Request{Agent: q.Agent, Action: q.Action, Reason: q.Reason, Node: q.Node}
	caller, err := parseSigner(q.Caller)
	if err != nil {
		return request, fmt.Errorf("the caller: %w", err)
	}
	request.Caller, request.CallerKey = caller.ID, caller.Key
	for _, text := range q.Approvers {
		approver, err := parseSigner(text)
		if err != nil {
			return request, fmt.Errorf("an approver: %w", err)
		}
		request.Approvers = append(request.Approvers, approver)
	}
	return request, nil
}
