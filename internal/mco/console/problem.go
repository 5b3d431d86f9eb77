package console

import (
	"errors"

	"example.org/muster/client"
)

// A problem says why something cannot be shown, and what to do. The template "problem" shows it in
// place of a page or of a card's content, and "notice" in one line. It is also an error.
type problem struct {
	// Kind is "lost", "denied", "unsupported", "missing" or "error". It is also an icon's name.
	Kind    string
	Title   string
	Message string
	Advice  string
}

func (p *problem) Error() string { return p.Message }

// notFound is the error for an address that names nothing.
func notFound(message string) error {
	return &problem{Kind: "missing", Title: "Not found", Message: message, Advice: "Check the address."}
}

// explain describes an error to the user. It returns nil for nil.
func explain(err error) *problem {
	if err == nil {
		return nil
	}
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	p := &problem{Kind: "error", Title: "That did not work", Message: err.Error()}
	switch {
	case errors.Is(err, client.ErrDisconnected):
		p.Kind, p.Title = "lost", "Waiting for a broker"
		p.Advice = "This page loads by itself when a broker answers. If none does, run mco doctor."
		if p.Message == client.ErrDisconnected.Error() {
			p.Message = "No broker is connected."
		}
	case client.IsStoreUnavailable(err):
		p.Kind, p.Title = "lost", "Waiting for the broker's store"
		p.Advice = "This page loads by itself when the store answers. If it does not, run mco doctor."
	case errors.Is(err, client.ErrStockServer):
		p.Kind, p.Title = "unsupported", "This needs a Muster broker"
		p.Advice = "You can still run actions and follow them here."
	case errors.Is(err, client.ErrNoHistory), errors.Is(err, client.ErrNoProposals),
		errors.Is(err, client.ErrNoRuns), errors.Is(err, client.ErrNoRoles):
		p.Kind, p.Title = "unsupported", "This server does not offer that"
		p.Advice = "It needs mcod broker, release 1.1 or later."
	case client.IsForbidden(err):
		p.Kind, p.Title = "denied", "You may not read this"
		p.Advice = "Callers in the brokers' broker.auditors or broker.admins can read everything."
	case client.IsNotFound(err):
		p.Kind, p.Title = "missing", "Not found"
		p.Advice = "It may have expired, or belong to another caller."
	}
	return p
}
