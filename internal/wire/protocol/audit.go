package protocol

// AuditAgent and AuditAction search a node's audit log. No other standard agent has an action of
// that name, so no rule of a default policy that lists actions grants it by accident.
const (
	AuditAgent  = "audit"
	AuditAction = "read_log"
)

// The number of entries that a search of the audit logs returns.
const (
	DefaultAuditLimit = 50
	MaxAuditLimit     = 5000
)
