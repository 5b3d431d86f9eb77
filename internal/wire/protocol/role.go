package protocol

// OpRole asks what the broker lets the asking caller do.
const OpRole Op[struct{}, CallerRole] = "role"

// CodeReadOnly refuses an auditor's change to something that is another caller's.
const CodeReadOnly Code = "read_only"

// A Role says what a caller may do on the brokers. What it may do on a node is up to that
// node's policies.
type Role string

const (
	// RoleOperator reads and changes only its own jobs.
	RoleOperator Role = "operator"
	// RoleAuditor also reads everyone's.
	RoleAuditor Role = "auditor"
	// RoleAdministrator reads and changes everyone's, and manages tokens, certificates and the roster.
	RoleAdministrator Role = "administrator"
)

// MayReadAll reports whether the role may read every job, run, proposal, event and node's facts.
func (r Role) MayReadAll() bool { return r == RoleAuditor || r == RoleAdministrator }

// CallerRole answers [OpRole].
type CallerRole struct {
	// Name is the caller's certificate name or login, which its jobs have as their owner.
	Name string `json:"name"`
	Role Role   `json:"role"`
}

// ReadOnlyRefusal tells an auditor that it may not change what another caller owns.
func ReadOnlyRefusal(auditor, what, owner string) error {
	return &Refusal{
		Code:    CodeReadOnly,
		Message: what + " is " + owner + "'s, and " + auditor + " is an auditor, who may only read it",
	}
}
