package protocol

import "errors"

// An Op is a question that a broker answers: its name, which is one token of a
// subject, and the types of its body and its answer. Both travel as JSON,
// except that []byte travels as it is. Both ends ignore fields that they do not
// know.
type Op[Question, Answer any] string

// None is the body or the answer of an Op that needs none.
type None struct{}

// A Code says why a broker refused a question.
type Code string

// The codes. A refusal without a code has only a message for the user.
const (
	CodeForbidden Code = "forbidden"
	CodeNotFound  Code = "not_found"
	// CodeNoStore means that the store is starting or has no majority.
	CodeNoStore Code = "no_store"
	// CodeBusy means that the peer should ask again later, as when it has too many questions open.
	CodeBusy Code = "busy"
)

// A Refusal is a broker's answer to a question that it could not serve.
type Refusal struct {
	Code    Code   `json:"code,omitempty"`
	Message string `json:"message"`
}

func (r *Refusal) Error() string { return r.Message }

// IsRefusal reports whether err is a [Refusal] with this code.
func IsRefusal(err error, code Code) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Code == code
}
