package bundle

import (
	"encoding/base64"
	"errors"
	"strconv"
	"strings"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/ddl"
	"example.org/muster/internal/wire/protocol"
)

// The agent and its actions.
const (
	Agent = "bundle"
	// Install takes [InstallInputs], and Confirm takes [ConfirmInputs]. Both answer with a [Change].
	Install = "install"
	Confirm = "confirm"
	// Status takes no input, and answers with a [Report].
	Status = "status"
	// Get takes an optional digest, and answers with [Packed].
	Get = "get"
)

// A Report says which bundles a node has.
type Report struct {
	protocol.BundleStatus
	// Pending is the bundle that is in force and awaits its confirmation.
	Pending protocol.BundleID `json:"pending,omitzero"`
	// Previous is the bundle that was confirmed before the current one.
	Previous protocol.BundleID `json:"previous,omitzero"`
}

// A Change is the answer to install and to confirm.
type Change struct {
	Report
	Changed bool `json:"changed"`
	// ConfirmWithin is how many seconds the node waits for the pending bundle's confirmation.
	ConfirmWithin float64 `json:"confirm_within,omitempty"`
}

// Packed is the answer to get. It is empty if the node has no bundle.
type Packed struct {
	protocol.BundleID
	Content []byte `json:"content,omitempty"`
}

// InstallInputs returns the inputs that install a signed header's bundle. The node fetches the
// content from its broker. The header stays text, so that an approver can read it.
func InstallInputs(header protocol.Signed) agents.Inputs {
	encode := base64.StdEncoding.EncodeToString
	return agents.Inputs{
		"header":    agents.Text(string(header.Payload)),
		"signature": agents.Text(encode(header.Credential) + "." + encode(header.Value)),
	}
}

// SignedHeader is the inverse of InstallInputs.
func SignedHeader(header, signature string) (signed protocol.Signed, err error) {
	credential, value, found := strings.Cut(signature, ".")
	signed.Payload = []byte(header)
	signed.Credential, err = base64.StdEncoding.DecodeString(credential)
	if err == nil {
		signed.Value, err = base64.StdEncoding.DecodeString(value)
	}
	if err != nil || !found {
		return protocol.Signed{}, errors.New("the signature is not two pieces of base64 with a dot between them")
	}
	return signed, nil
}

// ConfirmInputs returns the inputs that confirm a bundle.
func ConfirmInputs(id protocol.BundleID) agents.Inputs {
	return agents.Inputs{"serial": strconv.AppendUint(nil, id.Serial, 10), "digest": agents.Text(id.Digest.String())}
}

// Schema describes the agent.
func Schema() agents.Schema {
	type (
		inputs  = map[string]agents.Input
		outputs = map[string]agents.Output
	)
	serial := ddl.Output(agents.Integer, "Serial", "The serial of the bundle that was confirmed last; 0 for none")
	digest := ddl.Output(agents.String, "Digest", "The SHA-256 of its packed content")
	report := func() outputs {
		return outputs{
			"serial": serial, "digest": digest,
			"signer":    ddl.Output(agents.String, "Signer", "The caller who signed it"),
			"installed": ddl.Output(agents.Integer, "Installed", "When the node took it, in Unix milliseconds"),
			"highest":   ddl.Output(agents.Integer, "Highest Serial", "The highest serial that the node has ever installed"),
			"behind":    ddl.Output(agents.String, "Behind", "Why the node lacks a later bundle"),
			"pending":   ddl.Output(agents.Hash, "Pending", "The serial and digest of a bundle that awaits its confirmation"),
			"previous":  ddl.Output(agents.Hash, "Previous", "The serial and digest of the bundle before the current one"),
		}
	}
	installed := report()
	installed["confirm_within"] = ddl.Output(agents.Number, "Confirm Within", "The seconds that are left for confirming")
	digestInput := agents.Input{
		Type: agents.String, Prompt: "Digest", Description: "The SHA-256 of the packed content", Validation: "^[0-9a-f]{64}$",
	}
	optionalDigest := digestInput
	optionalDigest.Optional = true
	return agents.Schema{
		Metadata: ddl.Metadata(Agent, "Install the signed bundles that `mco bundle push` sends", 20),
		Actions: []agents.Action{
			ddl.Changing(agents.Action{
				Name: Install, Timeout: 120, Output: installed,
				Description: "Validate a bundle and switch to it, until it is confirmed or its time runs out",
				Input: inputs{
					"header":    {Type: agents.String, Prompt: "Header", Description: "The bundle's signed header, as JSON"},
					"signature": {Type: agents.String, Prompt: "Signature", Description: "The header's signature"},
				},
			}),
			ddl.Changing(agents.Action{
				Name: Confirm, Description: "Keep the bundle that was just installed", Output: report(),
				Input: inputs{
					"serial": {Type: agents.Integer, Prompt: "Serial", Description: "The bundle's serial"},
					"digest": digestInput,
				},
			}),
			{
				Name: Status, Description: "Say which bundle the node has", ReadOnly: true, Display: "always",
				Input: inputs{}, Output: report(), Aggregate: []agents.Aggregate{agents.Summarize("summary", "serial")},
			},
			{
				Name: Get, Description: "Return the current bundle, or with its digest the previous one", ReadOnly: true,
				Input: inputs{"digest": optionalDigest},
				Output: outputs{
					"serial": ddl.Output(agents.Integer, "Serial", "The bundle's serial; 0 if the node has none"), "digest": digest,
					"content": ddl.Output(agents.String, "Content", "The packed bundle, in base64"),
				},
			},
		},
	}
}
