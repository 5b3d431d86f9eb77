package protocol

import (
	"errors"
	"fmt"
	"unicode/utf8"
)

// MaxReason is the most bytes that the reason for a call may have.
const MaxReason = 1000

// CheckReason returns an error if a call cannot carry this reason. It accepts an empty one.
func CheckReason(reason string) error {
	if len(reason) > MaxReason {
		return fmt.Errorf("the reason has %d bytes, and the limit is %d", len(reason), MaxReason)
	}
	if !utf8.ValidString(reason) {
		return errors.New("the reason is not valid UTF-8 text")
	}
	return nil
}

// Needs says what a call lacked for the policy rule that denied it.
type Needs struct {
	// Approvals is how many members of Group must approve the call, and Approved how many have. All
	// three are zero if approvals are not what the call lacked.
	Approvals int    `json:"approvals,omitempty"`
	Approved  int    `json:"approved,omitempty"`
	Group     string `json:"group,omitempty"`
	// Reason is true if the rule requires a reason and the call gave none.
	Reason bool `json:"reason,omitempty"`
}
