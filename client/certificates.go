package client

import (
	"context"
	"time"
)

// A Certificate is the latest one that the broker knows a node or a caller to have.
type Certificate struct {
	// Kind is "node" or "caller".
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Expires is zero if the broker never saw the certificate.
	Expires time.Time `json:"expires,omitzero"`
	Revoked bool      `json:"revoked,omitempty"`
}

// Certificates lists the certificates of the names that were enrolled, issued or revoked, or are
// connected to the broker. It is for administrators.
func (c *Client) Certificates(ctx context.Context) ([]Certificate, error) {
	broker, err := c.transport.Broker()
	if err != nil {
		return nil, err
	}
	holders, err := broker.Holders(ctx)
	certificates := make([]Certificate, len(holders))
	for i, h := range holders {
		certificates[i] = Certificate{Kind: string(h.Kind), Name: h.Name, Revoked: h.Revoked != 0}
		if h.Expires != 0 {
			certificates[i].Expires = h.Expires.Time()
		}
	}
	return certificates, err
}
