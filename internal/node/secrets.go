package node

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/internal/data/secrets"
	"example.org/muster/internal/wire/protocol"
)

// allowSecrets returns the secrets that the request names, by input, if
// secrets.policy lets the caller use them all.
func (r *request) allowSecrets() (map[string]secrets.Ref, error) {
	if len(r.Secrets) == 0 {
		return nil, nil
	}
	refs := make(map[string]secrets.Ref, len(r.Secrets))
	named := r.Secrets
	// Only text that parses as a reference goes to the audit log. Anything else could
	// be a secret value.
	r.Secrets = make(map[string]string, len(named))
	for _, input := range slices.Sorted(maps.Keys(named)) {
		ref, err := r.reference(named[input])
		if err != nil {
			return nil, agents.Errorf(agents.InvalidInput, "the secret for %q: %v", input, err)
		}
		refs[input], r.Secrets[input] = ref, ref.String()
		if err := r.enforce(r.policies.DecideSecret(r.policyRequest(), ref.Path())); err != nil {
			return nil, err
		}
	}
	return refs, nil
}

// reference parses a caller's reference to a secret. A data:// reference names the key
// in the layered data that holds the real one.
func (r *request) reference(text string) (secrets.Ref, error) {
	key, inData := strings.CutPrefix(text, protocol.DataScheme)
	if !inData {
		return secrets.ParseRef(text)
	}
	value, err := r.data.Get(key)
	if err != nil {
		return secrets.Ref{}, err
	}
	if json.Unmarshal(value, &text) == nil {
		if ref, err := secrets.ParseRef(text); err == nil {
			return ref, nil
		}
	}
	return secrets.Ref{}, fmt.Errorf("this node's data holds no reference to a secret at %q", key)
}

// resolveSecrets fetches the secrets and checks the inputs again with them.
func (r *request) resolveSecrets(req *agents.Request, action agents.Action, refs map[string]secrets.Ref) (err error) {
	req.Secrets = make(map[string][]byte, len(refs))
	all := make(agents.Inputs, len(r.Inputs)+len(refs))
	maps.Copy(all, r.Inputs)
	for _, input := range slices.Sorted(maps.Keys(refs)) {
		value, err := r.secrets.Resolve(r.ctx, refs[input])
		if err != nil {
			return err
		}
		req.Secrets[input], all[input] = value, agents.Text(string(value))
	}
	req.Inputs, err = r.checkInputs(action, all)
	return err
}
