package client

import (
	"errors"
	"fmt"
)

// ErrNoFilter is wrapped by the error of a request that can change things, and whose selection
// has no filter, no Nodes and no All.
var ErrNoFilter = errors.New("there is no filter")

// checkScope refuses to change every node unless the request asks for that. A zero Selection is
// often a mistake, such as a slice of names to which nothing was appended.
func (p *Plan) checkScope() error {
	req := &p.req
	if !p.Changing || req.DryRun || req.All || req.Nodes != nil || !req.Filter.IsZero() {
		return nil
	}
	return fmt.Errorf("%w, and %s %s can change things; set Selection.All to call every node",
		ErrNoFilter, req.Agent, req.Action)
}
